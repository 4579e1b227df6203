//! Where a part lies in a module.

/// A field, an index in a list, or a variant of an enum.
#[derive(Clone)]
pub(super) struct Step {
    pub name: String,
    /// Burn's name for what the step is taken in, such as `Struct:Linear`, `Vec` or `Enum:Layer`.
    #[cfg_attr(not(feature = "store"), allow(dead_code))]
    pub container: String,
}

/// The way from a module to one of its parts.
#[derive(Clone, Default)]
pub(super) struct Place(pub Vec<Step>);

impl Place {
    pub fn enter(&mut self, name: &str, container: &str) {
        self.0.push(Step { name: name.into(), container: container.into() });
    }

    pub fn exit(&mut self) {
        self.0.pop();
    }

    /// As Burn saves it.
    pub fn name(&self) -> String {
        let names: Vec<&str> = self.0.iter().map(|step| step.name.as_str()).collect();
        names.join(".")
    }
}
