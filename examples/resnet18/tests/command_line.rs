//! The program on random weights in timm's naming, so that nothing is downloaded.

use std::path::Path;
use std::process::{Command, Output};

use safetensors::Dtype;
use safetensors::tensor::TensorView;

const WINNER: usize = 42;

type Entry = (String, Vec<usize>, Vec<f32>);

fn unit(conv: String, norm: String, shape: [usize; 4]) -> Vec<Entry> {
    let mut rng = fastrand::Rng::with_seed(0);
    let fan_in = shape[1..].iter().product::<usize>();
    let weights =
        (0..shape[0] * fan_in).map(|_| (rng.f32() - 0.5) * 4.0 / (fan_in as f32).sqrt()).collect();
    let statistics = [("weight", 1.0), ("bias", 0.1), ("running_mean", 0.2), ("running_var", 1.5)];
    let mut entries = statistics
        .map(|(name, value)| (format!("{norm}.{name}"), vec![shape[0]], vec![value; shape[0]]))
        .to_vec();
    entries.push((format!("{conv}.weight"), shape.to_vec(), weights));
    entries
}

fn entries() -> Vec<Entry> {
    let mut entries = unit("conv1".into(), "bn1".into(), [64, 3, 7, 7]);
    for (layer, block) in (1..=4).flat_map(|layer| [(layer, 0), (layer, 1)]) {
        let name = format!("layer{layer}.{block}");
        let width = 32 << layer;
        let inputs = if layer > 1 && block == 0 { width / 2 } else { width };
        entries.extend(unit(format!("{name}.conv1"), format!("{name}.bn1"), [width, inputs, 3, 3]));
        entries.extend(unit(format!("{name}.conv2"), format!("{name}.bn2"), [width, width, 3, 3]));
        if inputs != width {
            entries.extend(unit(
                format!("{name}.downsample.0"),
                format!("{name}.downsample.1"),
                [width, inputs, 1, 1],
            ));
        }
    }
    // The features come from a ReLU, so the only class with positive weights wins.
    let head = (0..1000 * 512).map(|i| if i / 512 == WINNER { 0.02 } else { -0.02 }).collect();
    entries.extend([
        ("fc.weight".into(), vec![1000, 512], head),
        ("fc.bias".into(), vec![1000], vec![0.0; 1000]),
    ]);
    entries
}

fn classify(folder: &Path, entries: &[Entry]) -> Output {
    let bytes: Vec<Vec<u8>> = entries
        .iter()
        .map(|entry| entry.2.iter().flat_map(|value| value.to_le_bytes()).collect())
        .collect();
    let views = entries.iter().zip(&bytes).map(|((name, shape, _), bytes)| {
        (name, TensorView::new(Dtype::F32, shape.clone(), bytes).unwrap())
    });
    safetensors::serialize_to_file(views, None, &folder.join("net.safetensors")).unwrap();
    image::GrayImage::from_fn(301, 90, |x, y| [(x * y % 251) as u8].into())
        .save(folder.join("grey.png"))
        .unwrap();
    let mut program = Command::new(env!("CARGO_BIN_EXE_resnet18"));
    program.current_dir(folder).args(["grey.png", "--weights", "net.safetensors"]).output().unwrap()
}

#[test]
fn both_libraries_agree_on_a_local_checkpoint() {
    let output = classify(tempfile::tempdir().unwrap().path(), &entries());
    let printed = String::from_utf8(output.stdout).unwrap();
    assert!(output.status.success(), "{printed}{}", String::from_utf8_lossy(&output.stderr));
    assert!(printed.lines().next().unwrap().contains(&format!("class {WINNER} ")), "{printed}");
    assert!(printed.rsplit(' ').next().unwrap().trim().parse::<f64>().unwrap() < 1e-3, "{printed}");
}

#[test]
fn a_missing_tensor_is_named() {
    let mut entries = entries();
    entries.pop();
    let error =
        String::from_utf8(classify(tempfile::tempdir().unwrap().path(), &entries).stderr).unwrap();
    assert!(error.contains("cannot load net.safetensors") && error.contains("fc.bias"), "{error}");
}
