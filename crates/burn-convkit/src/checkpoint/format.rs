//! Which reader a file needs.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use super::error::LoadError;
use super::record::UNKNOWN_FORMAT;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Format {
    /// A record of Burn's, in a format that names its tensors.
    Record,
    Safetensors,
    /// Of `torch.save`, in any version.
    PyTorch,
}

/// Enough for every signature below. The last is that of a tar archive.
const HEAD_LEN: u64 = 262;

impl Format {
    /// The content decides. The name only picks the reader that describes a damaged file.
    pub fn of(path: &Path) -> Result<Self, LoadError> {
        let file = File::open(path).map_err(LoadError::io)?;
        let mut head = Vec::new();
        file.take(HEAD_LEN).read_to_end(&mut head).map_err(LoadError::io)?;
        let format = Self::by_signature(&head).or_else(|| Self::by_extension(path));
        format.ok_or_else(|| LoadError::unsupported(UNKNOWN_FORMAT))
    }

    fn by_signature(head: &[u8]) -> Option<Self> {
        match head {
            // A small map, and its first key.
            [0x81..=0x8f, key @ ..] if key.starts_with(b"\xa8metadata") => Some(Self::Record),
            // On Burn 0.22: _ if head.starts_with(&burn_pack::MAGIC_NUMBER.to_le_bytes()) => Some(Self::Record),
            // The header's length, which is under 2^32, and its opening brace.
            [_, _, _, _, 0, 0, 0, 0, b'{', ..] => Some(Self::Safetensors),
            // A zip archive, a pickle, or the tar archive of the earliest versions.
            [b'P', b'K', 3, 4, ..] | [0x80, 2..=5, ..] => Some(Self::PyTorch),
            _ if head.ends_with(b"ustar") => Some(Self::PyTorch),
            _ => None,
        }
    }

    fn by_extension(path: &Path) -> Option<Self> {
        match path.extension()?.to_ascii_lowercase().to_str()? {
            "mpk" => Some(Self::Record),
            // On Burn 0.22: "bpk" => Some(Self::Record),
            "safetensors" => Some(Self::Safetensors),
            "pt" | "pth" => Some(Self::PyTorch),
            _ => None,
        }
    }
}
