//! Convolutions to test and to time.

use convkit_geometry::conv::{ConvGeometry, ConvRequest};
use convkit_geometry::{Padding, Window};
use fastrand::Rng;

use crate::values::pick;

/// A convolution, written briefly.
#[derive(Clone, Copy, Debug)]
pub struct Shape {
    /// Items in the batch.
    pub batch: usize,
    /// Input and output channels.
    pub channels: [usize; 2],
    /// Channel groups.
    pub groups: usize,
    /// Depth, height and width of the input.
    pub size: [usize; 3],
    /// Taps along each axis.
    pub kernel: [usize; 3],
    /// Stride along each axis.
    pub stride: [usize; 3],
    /// Dilation along each axis.
    pub dilation: [usize; 3],
    /// Zeros before and after each axis.
    pub padding: [(usize, usize); 3],
}

impl Shape {
    /// Stride 1, one group, and half the kernel as padding.
    pub fn new(batch: usize, channels: [usize; 2], size: [usize; 3], kernel: [usize; 3]) -> Self {
        let padding = kernel.map(|taps| ((taps - 1) / 2, (taps - 1) / 2));
        Self { batch, channels, groups: 1, size, kernel, stride: [1; 3], dilation: [1; 3], padding }
    }

    /// Any small convolution, with channel counts on both sides of every vector width.
    pub fn random(rng: &mut Rng) -> Self {
        let groups = [1, 1, 1, 2, 3, 7][rng.usize(..6)];
        let channels = [(); 2].map(|()| {
            let most = if groups > 3 { 2 } else { [3, 9, 40][rng.usize(..3)] };
            groups * rng.usize(1..=most)
        });
        let pointwise = rng.usize(..10) == 0;
        let mut axis = 0;
        let axes = [(); 3].map(|()| {
            axis += 1;
            let spare = rng.usize(..if axis == 3 { 24 } else { 5 });
            if pointwise {
                return (1 + spare, 1, 1, 1, (0, 0));
            }
            let [stride, dilation] = [(); 2].map(|()| [1, 1, 1, 2, 2, 3][rng.usize(..6)]);
            let kernel = rng.usize(1..=4);
            let padding = (rng.usize(..3), rng.usize(..3));
            let least = (dilation * (kernel - 1) + 1).saturating_sub(padding.0 + padding.1).max(1);
            (least + spare, kernel, stride, dilation, padding)
        });
        Self {
            batch: rng.usize(1..=3),
            channels,
            groups,
            size: axes.map(|axis| axis.0),
            kernel: axes.map(|axis| axis.1),
            stride: axes.map(|axis| axis.2),
            dilation: axes.map(|axis| axis.3),
            padding: axes.map(|axis| axis.4),
        }
    }

    /// A depthwise layer at stride 1, around the smallest planes that have a kernel of their own.
    pub fn random_depthwise(rng: &mut Rng) -> Self {
        let groups = rng.usize(1..4);
        let mut shape = Self::random(rng);
        (shape.kernel[1], shape.dilation[1]) = ([3, 3, 5, 7][rng.usize(..4)], 1);
        shape.size = [shape.size[0], rng.usize(7..24), shape.size[2] + rng.usize(..16)];
        shape.padding[1] = (rng.usize(..9), rng.usize(..9));
        Self { groups, channels: [groups; 2], stride: [1; 3], ..shape }
    }

    /// Any small convolution that Winograd's algorithm can do.
    pub fn random_winograd(rng: &mut Rng) -> Self {
        let of_three =
            [[3, 3, 3], [3, 3, 3], [1, 3, 3], [1, 3, 3], [3, 1, 1], [1, 1, 3], [3, 1, 3]];
        let longer = [[1, 5, 5], [1, 7, 7], [1, 1, 7], [3, 1, 5], [5, 5, 5], [7, 3, 1]];
        let kernel = if rng.usize(..4) > 0 { pick(rng, of_three) } else { pick(rng, longer) };
        let shape = Self { kernel, stride: [1; 3], dilation: [1; 3], ..Self::random(rng) };
        let size = [0, 1, 2]
            .map(|axis| shape.size[axis].max(kernel[axis].saturating_sub(shape.padding[axis].0)));
        Self { size, ..shape }
    }

    /// The validated geometry.
    pub fn geometry(&self) -> ConvGeometry {
        let window = |axis: usize| Window {
            stride: self.stride[axis],
            dilation: self.dilation[axis],
            padding: Padding::Explicit(self.padding[axis].0, self.padding[axis].1),
        };
        let windows = (0..3).map(window).collect();
        let request =
            ConvRequest { operator: "conv3d", windows, groups: self.groups, output_padding: None };
        let weight = request.weight_shape(self.channels, &self.kernel).expect("a valid weight");
        let input = [&[self.batch, self.channels[0]], &self.size[..]].concat();
        request.geometry(&input, &weight, None).expect("a valid input")
    }
}

/// Shapes that need several boxes, channel chunks, tiles and shares of a sum.
pub fn multi_block_shapes() -> Vec<Shape> {
    vec![
        Shape::new(2, [35, 70], [7, 11, 13], [3; 3]),
        Shape::new(1, [150, 150], [1, 5, 6], [1, 3, 3]),
        Shape::new(3, [1, 17], [20, 30, 35], [3; 3]),
        Shape::new(2, [24, 40], [25, 30, 29], [3; 3]),
        Shape::new(1, [300, 37], [3, 17, 19], [1; 3]),
        Shape::new(1, [3, 9], [1, 2, 7000], [1, 2, 5]),
        Shape { groups: 6, ..Shape::new(2, [6, 6], [30, 33, 45], [3; 3]) },
        Shape { groups: 2, ..Shape::new(1, [2, 2], [25, 70, 90], [3; 3]) },
        Shape { groups: 5, stride: [2; 3], ..Shape::new(2, [5, 10], [21, 40, 37], [5, 3, 3]) },
        Shape { stride: [2; 3], ..Shape::new(2, [20, 33], [15, 22, 21], [3; 3]) },
        Shape { stride: [1, 2, 2], ..Shape::new(1, [3, 24], [5, 40, 70], [3, 7, 7]) },
        Shape {
            stride: [2, 8, 8],
            padding: [(0, 0); 3],
            ..Shape::new(2, [9, 20], [5, 41, 34], [2, 8, 8])
        },
        Shape {
            dilation: [6, 12, 18],
            padding: [(6, 6), (12, 12), (18, 18)],
            ..Shape::new(1, [8, 8], [9, 26, 40], [3; 3])
        },
    ]
}

/// Shapes for comparing algorithms: planes and volumes, 8 to 512 channels, odd sizes, batch 1.
pub fn algorithm_sweep() -> Vec<Shape> {
    let planes = [
        (1, [8, 8], [131, 97]),
        (4, [8, 32], [64, 64]),
        (1, [16, 16], [225, 225]),
        (2, [24, 24], [75, 75]),
        (1, [32, 8], [111, 113]),
        (1, [32, 64], [57, 43]),
        (16, [32, 32], [9, 9]),
        (1, [48, 96], [35, 35]),
        (1, [64, 64], [56, 56]),
        (1, [64, 64], [5, 5]),
        (32, [64, 64], [8, 8]),
        (1, [96, 96], [17, 17]),
        (1, [128, 128], [28, 28]),
        (2, [128, 40], [33, 47]),
        (64, [128, 128], [2, 2]),
        (1, [192, 192], [13, 13]),
        (1, [256, 256], [14, 14]),
        (1, [256, 256], [38, 50]),
        (4, [256, 512], [10, 6]),
        (1, [384, 384], [3, 3]),
        (1, [512, 512], [7, 7]),
        (1, [512, 512], [19, 19]),
        (8, [512, 512], [7, 7]),
        (1, [3, 64], [112, 112]),
    ];
    let volumes = [
        (1, [8, 8], [33, 33, 33]),
        (1, [8, 16], [16, 40, 40]),
        (1, [16, 16], [36, 52, 36]),
        (2, [16, 48], [5, 21, 23]),
        (1, [32, 16], [25, 31, 27]),
        (1, [24, 24], [2, 57, 57]),
        (1, [32, 32], [18, 26, 18]),
        (8, [32, 32], [6, 6, 6]),
        (1, [64, 32], [17, 19, 15]),
        (1, [64, 64], [9, 13, 9]),
        (1, [64, 64], [3, 3, 3]),
        (1, [96, 96], [4, 14, 14]),
        (1, [128, 128], [7, 7, 7]),
        (1, [128, 64], [16, 16, 16]),
        (1, [128, 256], [1, 15, 15]),
        (1, [256, 256], [4, 4, 4]),
        (2, [256, 256], [8, 8, 8]),
        (1, [320, 320], [5, 6, 5]),
        (1, [512, 512], [2, 7, 7]),
        (1, [4, 32], [32, 32, 32]),
    ];
    let planes = planes.map(|(batch, channels, [height, width])| {
        Shape::new(batch, channels, [1, height, width], [1, 3, 3])
    });
    let volumes = volumes.map(|(batch, channels, size)| Shape::new(batch, channels, size, [3; 3]));
    let others = [
        Shape { groups: 32, ..Shape::new(2, [128, 128], [1, 56, 56], [1, 3, 3]) },
        Shape { groups: 8, ..Shape::new(2, [256, 256], [1, 14, 14], [1, 3, 3]) },
        Shape::new(1, [144, 64], [8, 28, 28], [3, 1, 1]),
        Shape::new(1, [64, 144], [8, 28, 28], [1, 3, 3]),
    ];
    [&planes[..], &volumes, &others].concat()
}

/// Layers of well-known networks, for tuning kernels.
pub fn network_layers() -> Vec<(&'static str, Shape)> {
    let k3 = [3; 3];
    let plane = [1, 3, 3];
    vec![
        ("unet-stem", Shape::new(1, [1, 32], [64; 3], k3)),
        ("unet-top", Shape::new(1, [16, 16], [36, 52, 36], k3)),
        ("unet-mid", Shape::new(1, [32, 32], [32; 3], k3)),
        ("unet-deep", Shape::new(2, [128, 128], [12; 3], k3)),
        ("unet-down", Shape { stride: [2; 3], ..Shape::new(2, [32, 64], [32; 3], k3) }),
        ("unet-pool", Shape { stride: [2; 3], ..Shape::new(1, [16, 32], [36, 52, 36], [2; 3]) }),
        ("unet-head", Shape::new(1, [16, 3], [36, 52, 36], [1; 3])),
        (
            "r3d-stem",
            Shape { stride: [1, 2, 2], ..Shape::new(1, [3, 64], [8, 112, 112], [3, 7, 7]) },
        ),
        ("r3d-last", Shape::new(4, [512, 512], [2, 7, 7], k3)),
        ("c3d", Shape::new(1, [64, 128], [8, 28, 28], k3)),
        ("x3d-depthwise", Shape { groups: 96, ..Shape::new(2, [96, 96], [8, 28, 28], k3) }),
        (
            "x3d-depthwise-down",
            Shape { groups: 108, stride: [1, 2, 2], ..Shape::new(2, [108, 108], [8, 28, 28], k3) },
        ),
        ("x3d-pointwise", Shape::new(2, [96, 216], [8, 28, 28], [1; 3])),
        ("resnet-56", Shape::new(8, [64, 64], [1, 56, 56], plane)),
        ("resnet-28", Shape::new(8, [128, 128], [1, 28, 28], plane)),
        ("resnet-14", Shape::new(8, [256, 256], [1, 14, 14], plane)),
        ("resnet-7", Shape::new(8, [512, 512], [1, 7, 7], plane)),
        ("vgg-112", Shape::new(1, [128, 128], [1, 112, 112], plane)),
    ]
}
