//! Files from huggingface.co, downloaded once.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use convkit_harness::save_bytes;

pub fn weights() -> Result<PathBuf> {
    download("timm/resnet18.a1_in1k", "model.safetensors")
}

/// timm's repository has no class names, but every ImageNet-1k model uses the same order.
pub fn imagenet_labels() -> Result<Vec<String>> {
    let config: serde_json::Value =
        serde_json::from_str(&read(&download("microsoft/resnet-50", "config.json")?)?)?;
    Ok((0..)
        .map_while(|class: usize| config["id2label"][class.to_string()].as_str().map(str::to_owned))
        .collect())
}

pub fn read(path: &Path) -> Result<String> {
    std::fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))
}

fn download(repository: &str, name: &str) -> Result<PathBuf> {
    let cache = std::env::var_os("XDG_CACHE_HOME")
        .map(PathBuf::from)
        .or_else(|| Some(std::env::home_dir()?.join(".cache")));
    let path = cache
        .context("no home folder to download into; use --weights")?
        .join("burn-convkit")
        .join(repository)
        .join(name);
    if !path.exists() {
        let url = format!("https://huggingface.co/{repository}/resolve/main/{name}");
        eprintln!("downloading {url}");
        let bytes = curl(&url)
            .with_context(|| format!("cannot download {url}; name a local file with --weights"))?;
        save_bytes(&path, &bytes)?;
    }
    Ok(path)
}

fn curl(url: &str) -> Result<Vec<u8>> {
    let output = Command::new("curl")
        .args(["--fail", "--location", "--progress-bar", url])
        .stderr(Stdio::inherit())
        .output()
        .context("cannot run curl")?;
    ensure!(output.status.success(), "curl failed");
    Ok(output.stdout)
}
