//! What an operator says of each of its operands.

/// The type of an operand's elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// The float type of the call.
    Element,
    /// That type, or f32 if it is narrower. Statistics would lose too much in a half type.
    Wide,
    /// `i32`.
    Index,
}

/// Where the channels lie among an operand's axes. Kernels always get it dense and row-major.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layout {
    /// `[.., channels, spatial..]`, as images and dense weights are.
    ChannelsFirst {
        /// The number of axes after the channels.
        spatial_axes: usize,
    },
    /// `[.., channels]`, as sparse features and biases are.
    ChannelsLast,
}

/// The shape, kind and layout of one operand.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Spec {
    /// The length of each axis, outermost first.
    pub shape: Vec<usize>,
    /// The type of its elements.
    pub kind: Kind,
    /// Where its channels lie.
    pub layout: Layout,
}

impl Spec {
    /// Elements in [`Layout::ChannelsFirst`].
    pub fn channels_first(shape: impl Into<Vec<usize>>, spatial_axes: usize) -> Self {
        let layout = Layout::ChannelsFirst { spatial_axes };
        Self { shape: shape.into(), kind: Kind::Element, layout }
    }

    /// Elements in [`Layout::ChannelsLast`].
    pub fn channels_last(shape: impl Into<Vec<usize>>) -> Self {
        Self { shape: shape.into(), kind: Kind::Element, layout: Layout::ChannelsLast }
    }

    /// Elements of an operator that treats all alike, wherever the channels are.
    pub fn elementwise(shape: impl Into<Vec<usize>>) -> Self {
        Self::channels_last(shape)
    }

    /// One element for each channel.
    pub fn per_channel(channels: usize) -> Self {
        Self::channels_last([channels])
    }

    /// The same shape and layout, of another kind.
    #[must_use]
    pub fn of_kind(self, kind: Kind) -> Self {
        Self { kind, ..self }
    }

    /// The number of elements. It saturates, so that a limit can refuse it.
    pub fn len(&self) -> usize {
        self.shape.iter().copied().fold(1, usize::saturating_mul)
    }

    /// Whether some axis has length 0.
    pub fn is_empty(&self) -> bool {
        self.shape.contains(&0)
    }

    /// The number of channels.
    pub fn channels(&self) -> usize {
        self.shape[self.channel_axis()]
    }

    /// The shape as `[outer, channels, positions]`.
    pub fn by_channel(&self) -> [usize; 3] {
        let axis = self.channel_axis();
        let outer = self.shape[..axis].iter().product();
        let positions = self.shape[axis + 1..].iter().product();
        [outer, self.shape[axis], positions]
    }

    fn channel_axis(&self) -> usize {
        match self.layout {
            Layout::ChannelsFirst { spatial_axes } => self.shape.len() - 1 - spatial_axes,
            Layout::ChannelsLast => self.shape.len() - 1,
        }
    }
}
