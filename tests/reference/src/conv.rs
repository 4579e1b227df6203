//! Dense convolution by its definition.

use convkit_geometry::conv::{ConvGeometry, ConvRequest, Pass};
use convkit_geometry::{Axis, Padding, Window};
use fastrand::Rng;

use crate::random_values;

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
        let (pointwise, mut axis) = (rng.usize(..10) == 0, 0);
        let axes = [(); 3].map(|()| {
            axis += 1;
            let spare = rng.usize(..if axis == 3 { 24 } else { 5 });
            if pointwise {
                return (1 + spare, 1, 1, 1, (0, 0));
            }
            let [stride, dilation] = [(); 2].map(|()| [1, 1, 1, 2, 2, 3][rng.usize(..6)]);
            let (kernel, padding) = (rng.usize(1..=4), (rng.usize(..3), rng.usize(..3)));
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
        Shape::new(1, [300, 37], [3, 17, 19], [1; 3]),
        Shape::new(1, [3, 9], [1, 2, 7000], [1, 2, 5]),
        Shape { groups: 6, ..Shape::new(2, [6, 6], [30, 33, 45], [3; 3]) },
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

/// Layers of well-known networks, for tuning kernels.
pub fn network_layers() -> Vec<(&'static str, Shape)> {
    let (k3, plane) = ([3; 3], [1, 3, 3]);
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

/// Random operands of one pass, and the right result.
pub struct Sample {
    /// In the order that [`Pass`] names them.
    pub operands: [Vec<f64>; 2],
    /// Never present for a weight gradient.
    pub bias: Option<Vec<f64>>,
    /// The result.
    pub expected: Vec<f64>,
}

impl Sample {
    /// Draws the operands, and half the time a bias.
    pub fn new(rng: &mut Rng, geometry: &ConvGeometry, pass: Pass) -> Self {
        let operands = geometry.operand_lens(pass).map(|len| random_values(rng, len));
        let channels = geometry.result_layout(pass)[1];
        let bias = (pass != Pass::WeightGrad && rng.bool()).then(|| random_values(rng, channels));
        let expected = compute(geometry, pass, [&operands[0], &operands[1]], bias.as_deref());
        Self { operands, bias, expected }
    }
}

/// One pass, by visiting every (input, weight, output) triple that the convolution joins.
pub fn compute(
    geometry: &ConvGeometry,
    pass: Pass,
    [a, b]: [&[f64]; 2],
    bias: Option<&[f64]>,
) -> Vec<f64> {
    let [_, channels, positions] = geometry.result_layout(pass);
    let start = |i: usize| bias.map_or(0.0, |bias| bias[i / positions % channels]);
    let mut result: Vec<f64> = (0..geometry.result_len(pass)).map(start).collect();

    let links = geometry.axes().into_iter().fold(vec![[0; 3]], extend_links);
    let (inputs, outputs, groups) =
        (geometry.group_inputs(), geometry.group_outputs(), geometry.groups());
    for item in 0..geometry.batch() {
        for output in 0..groups * outputs {
            for input in 0..inputs {
                let x =
                    ((item * groups + output / outputs) * inputs + input) * geometry.input_volume();
                let w = (output * inputs + input) * geometry.taps();
                let y = (item * groups * outputs + output) * geometry.output_volume();
                for [i, k, o] in &links {
                    match pass {
                        Pass::Forward => result[y + o] += a[x + i] * b[w + k],
                        Pass::InputGrad => result[x + i] += a[y + o] * b[w + k],
                        Pass::WeightGrad => result[w + k] += a[x + i] * b[y + o],
                    }
                }
            }
        }
    }
    result
}

/// Appends one axis to flat (input, tap, output) positions.
fn extend_links(links: Vec<[usize; 3]>, axis: Axis) -> Vec<[usize; 3]> {
    let mut longer = Vec::new();
    for [i, k, o] in links {
        for tap in 0..axis.kernel {
            for output in 0..axis.output {
                let input =
                    (output * axis.stride + tap * axis.dilation).checked_sub(axis.pad_before);
                if let Some(input) = input.filter(|&input| input < axis.input) {
                    longer.push([
                        i * axis.input + input,
                        k * axis.kernel + tap,
                        o * axis.output + output,
                    ]);
                }
            }
        }
    }
    longer
}
