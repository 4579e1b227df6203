//! Kernel maps that one thread uploads and another reads.

use std::sync::PoisonError;
use std::sync::mpsc::channel;

use convkit_cubecl::Plan;
use convkit_geometry::conv::Pass;
use convkit_geometry::sparse::Map;
use convkit_reference::{Rng, Sample, ops, relative_error};
use cubecl::wgpu::WgpuRuntime;

use crate::device::{MEMORY, context, download_floats, upload_inputs};

/// Each step has other pairs, but as many, so its map fits the memory of the one before.
fn sample(step: usize, channels: usize) -> Sample {
    let pairs = |tap| (0..100).map(|row| ((row + tap + 10 * step) % 100, row)).collect::<Vec<_>>();
    let map = Map::from_pairs(100, 100, &[0, 1, 2].map(pairs)).unwrap();
    Sample::new(&mut Rng::with_seed(1), ops::sparse_pass(&map, [channels; 2], Pass::Forward))
}

#[test]
#[ignore = "needs a GPU adapter"]
fn the_next_map_does_not_overwrite_one_that_a_queued_launch_will_read() {
    // No other test may become the last reader meanwhile.
    let _alone = MEMORY.write().unwrap_or_else(PoisonError::into_inner);
    let (to_loader, plans) = channel::<Plan>();
    let (to_trainer, uploaded) = channel();
    let loader = std::thread::spawn(move || {
        for plan in plans {
            plan.upload_maps::<WgpuRuntime>(&Default::default());
            to_trainer.send(plan).unwrap();
        }
    });
    // The map is freed at the end of its step, when its launch is still queued.
    let queue = |step, channels| {
        let Sample { op, inputs, expected } = sample(step, channels);
        to_loader.send(Plan::new(&op, &context()).unwrap()).unwrap();
        let plan = uploaded.recv().unwrap();
        let outputs = plan.run::<WgpuRuntime>(&Default::default(), upload_inputs(&op, &inputs));
        (outputs.unwrap().take("output").unwrap().into_inner(), expected)
    };
    // Listed products, and masked ones.
    for channels in [4, 16] {
        let queued: Vec<_> = (0..4).map(|step| queue(step, channels)).collect();
        for (output, expected) in queued {
            let got = download_floats(output, 100 * channels);
            assert!(relative_error(&got, &expected["output"]) < 1e-5);
        }
    }
    drop(to_loader);
    loader.join().unwrap();
}
