//! Files from huggingface.co, downloaded once.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use convkit_harness::save_bytes;
use ureq::tls::{RootCerts, TlsConfig};

/// Twice the largest file that is asked for.
const MOST_BYTES: u64 = 200 << 20;

pub fn weights(repository: &str) -> Result<PathBuf> {
    download(repository, "model.safetensors")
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
        let bytes = fetch(&url)
            .with_context(|| format!("cannot download {url}; name a local file with --weights"))?;
        save_bytes(&path, &bytes)?;
    }
    Ok(path)
}

#[allow(
    deprecated,
    reason = "the other provider takes minutes to compile, and these files are public"
)]
fn fetch(url: &str) -> Result<Vec<u8>> {
    let tls = TlsConfig::builder()
        .root_certs(RootCerts::PlatformVerifier)
        .unversioned_rustls_crypto_provider(rustls::crypto::ring::default_provider().into())
        .build();
    let agent = ureq::Agent::config_builder().tls_config(tls).build().new_agent();
    Ok(agent.get(url).call()?.into_body().into_with_config().limit(MOST_BYTES).read_to_vec()?)
}
