//! Each pass of a large layer gives 64 threads balanced work. This looks at plans, and runs nothing.

use convkit_cpu::{CHOICES, Context, Isa, Plan, Sharing};
use convkit_geometry::conv::Pass;
use convkit_reference::ops::conv_pass;
use convkit_reference::shapes::Shape;

const THREADS: usize = 64;
/// The least share of the threads' time that the tasks fill.
const BALANCE: f64 = 0.5;

/// Of ResNet-50, ResNeXt, MobileNet and ViT at a batch of 32, and of a 3D U-Net and a vocoder.
fn large_layers() -> Vec<Shape> {
    let image = |channels, side, taps| Shape::new(32, channels, [1, side, side], [1, taps, taps]);
    let halving = |shape| Shape { stride: [1, 2, 2], ..shape };
    vec![
        halving(image([3, 64], 224, 7)),
        image([64, 256], 56, 1),
        image([512, 128], 28, 1),
        image([1024, 256], 14, 1),
        image([512, 2048], 7, 1),
        halving(image([512, 1024], 28, 1)),
        image([64, 64], 56, 3),
        image([128, 128], 28, 3),
        image([256, 256], 14, 3),
        image([512, 512], 7, 3),
        halving(image([256, 256], 28, 3)),
        Shape { groups: 32, ..image([256, 256], 28, 3) },
        Shape { groups: 32, ..image([1024, 1024], 7, 3) },
        Shape { groups: 144, ..image([144, 144], 56, 3) },
        Shape { groups: 96, ..image([96, 96], 56, 7) },
        Shape { stride: [1, 16, 16], padding: [(0, 0); 3], ..image([3, 768], 224, 16) },
        Shape::new(2, [32, 32], [96; 3], [3; 3]),
        Shape::new(2, [256, 256], [12; 3], [3; 3]),
        Shape { stride: [2; 3], ..Shape::new(2, [32, 64], [96; 3], [3; 3]) },
        Shape { dilation: [1, 1, 3], ..Shape::new(16, [128, 128], [1, 1, 8192], [1, 1, 7]) },
    ]
}

#[test]
fn each_pass_of_a_large_layer_keeps_64_threads_busy() {
    let mut unbalanced = Vec::new();
    for shape in large_layers() {
        let geometry = (CHOICES.fastest_conv)(&shape.geometry());
        for op in Pass::ALL.map(|pass| conv_pass(geometry, pass)) {
            for isa in Isa::available() {
                let plan =
                    Plan::<f32>::new(&op, &Context { isa, threads: THREADS, ..Context::current() })
                        .unwrap();
                let Sharing { threads, tasks } = plan.sharing().expect("a convolution's sharing");
                let turns = tasks.div_ceil(threads);
                if (tasks as f64) < BALANCE * (turns * THREADS) as f64 {
                    unbalanced.push(format!(
                        "{op}: {:?} has {tasks} tasks on {threads} threads",
                        plan.summary()
                    ));
                }
            }
        }
    }
    assert!(unbalanced.is_empty(), "{}", unbalanced.join("\n"));
}
