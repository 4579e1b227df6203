//! Makes a doctest of every Rust example in the Markdown files.

macro_rules! pages {
    ($($name:ident: $path:literal,)+) => {
        $(
            #[cfg(doctest)]
            #[doc = include_str!(concat!("../../../", $path))]
            mod $name {}
        )+

        #[cfg(test)]
        const PAGES: &[&str] = &[$($path),+];
    };
}

pages! {
    readme: "README.md",
    architecture: "docs/architecture.md",
    checkpoints: "docs/checkpoints.md",
    data_parallel: "docs/data-parallel.md",
    operators: "docs/operators.md",
    porting: "docs/porting.md",
    sparse: "docs/sparse.md",
    tiled_inference: "docs/tiled-inference.md",
    unedited_models: "docs/unedited-models.md",
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::path::{Path, PathBuf};

    use super::PAGES;

    fn pages_with_rust(folder: &Path) -> Vec<PathBuf> {
        let mut pages = Vec::new();
        for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
            let path = entry.path();
            if entry.file_type().unwrap().is_dir() {
                pages.extend(pages_with_rust(&path));
            } else if path.extension().is_some_and(|extension| extension == "md")
                && fs::read_to_string(&path).unwrap().contains("```rust")
            {
                pages.push(path);
            }
        }
        pages
    }

    #[test]
    fn every_page_with_a_rust_example_is_listed() {
        let root = Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).unwrap();
        let mut pages = vec![root.join("README.md")];
        for folder in ["bench", "crates", "docs", "examples", "scripts", "tests"] {
            pages.extend(pages_with_rust(&root.join(folder)));
        }
        assert!(pages.len() > 1, "no page was found under {}", root.display());
        for page in pages {
            let is_listed = PAGES.iter().any(|listed| root.join(listed) == page);
            assert!(is_listed, "the examples of {} are not compiled", page.display());
        }
    }
}
