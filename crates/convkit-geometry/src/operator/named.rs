//! Operands as code sees them that serves every operator.

use std::ops::{Index, IndexMut};

/// One operand: floats, or indices.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operand<T, I> {
    /// Of [`Kind::Element`](super::Kind::Element) or [`Kind::Wide`](super::Kind::Wide).
    Float(T),
    /// Of [`Kind::Index`](super::Kind::Index).
    Index(I),
}

/// The inputs or the outputs of one call.
pub type Operands<T, I> = Named<Operand<T, I>>;

impl<T, I> Operand<T, I> {
    /// The floats, if it holds those.
    pub fn float(self) -> Option<T> {
        match self {
            Self::Float(floats) => Some(floats),
            Self::Index(_) => None,
        }
    }

    /// The indices, if it holds those.
    pub fn index(self) -> Option<I> {
        match self {
            Self::Float(_) => None,
            Self::Index(indices) => Some(indices),
        }
    }

    /// Borrows what it holds.
    pub fn as_ref(&self) -> Operand<&T, &I> {
        match self {
            Self::Float(floats) => Operand::Float(floats),
            Self::Index(indices) => Operand::Index(indices),
        }
    }

    /// Applies the function for what it holds.
    pub fn map<U, J>(
        self,
        float: impl FnOnce(T) -> U,
        index: impl FnOnce(I) -> J,
    ) -> Operand<U, J> {
        match self {
            Self::Float(floats) => Operand::Float(float(floats)),
            Self::Index(indices) => Operand::Index(index(indices)),
        }
    }
}

impl<T> Operand<T, T> {
    /// What it holds, where floats and indices are held the same way.
    pub fn into_inner(self) -> T {
        match self {
            Self::Float(either) | Self::Index(either) => either,
        }
    }
}

/// A few values with names, in the order in which their operator declares them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Named<V>(Vec<(&'static str, V)>);

impl<V> Named<V> {
    /// The value of this name, if there is one.
    pub fn get(&self, name: &str) -> Option<&V> {
        self.position(name).map(|at| &self.0[at].1)
    }

    /// Removes the value of this name, if there is one.
    pub fn take(&mut self, name: &str) -> Option<V> {
        self.position(name).map(|at| self.0.remove(at).1)
    }

    /// Each name with its value.
    pub fn iter(&self) -> impl Iterator<Item = (&'static str, &V)> {
        self.0.iter().map(|(name, value)| (*name, value))
    }

    /// The values.
    pub fn values(&self) -> impl Iterator<Item = &V> {
        self.0.iter().map(|(_, value)| value)
    }

    /// Borrows each value.
    pub fn as_ref(&self) -> Named<&V> {
        self.iter().collect()
    }

    /// Replaces each value, given its name.
    pub fn map<U>(self, mut function: impl FnMut(&'static str, V) -> U) -> Named<U> {
        self.into_iter().map(|(name, value)| (name, function(name, value))).collect()
    }

    fn position(&self, name: &str) -> Option<usize> {
        self.0.iter().position(|(own, _)| *own == name)
    }

    #[track_caller]
    fn expect_position(&self, name: &str) -> usize {
        self.position(name).unwrap_or_else(|| panic!("no operand is named {name}"))
    }
}

impl<T, I> Operands<T, I> {
    /// Replaces each operand of floats.
    pub fn map_floats<U>(self, mut function: impl FnMut(T) -> U) -> Operands<U, I> {
        self.map(|_, operand| operand.map(&mut function, |indices| indices))
    }
}

impl<V> Default for Named<V> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<V> Index<&str> for Named<V> {
    type Output = V;

    fn index(&self, name: &str) -> &V {
        &self.0[self.expect_position(name)].1
    }
}

impl<V> IndexMut<&str> for Named<V> {
    fn index_mut(&mut self, name: &str) -> &mut V {
        let at = self.expect_position(name);
        &mut self.0[at].1
    }
}

impl<V> FromIterator<(&'static str, V)> for Named<V> {
    fn from_iter<Entries: IntoIterator<Item = (&'static str, V)>>(entries: Entries) -> Self {
        Self(entries.into_iter().collect())
    }
}

impl<V> IntoIterator for Named<V> {
    type Item = (&'static str, V);
    type IntoIter = std::vec::IntoIter<Self::Item>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}
