//! The arrangement of a line in which every tap reads consecutive slots.

/// Steps that are `stride` apart in the tensor and next to each other in the line.
pub(super) struct Strip {
    /// The step in its first slot, counted from the first window's origin.
    pub offset: isize,
    /// Its first slot in the line.
    pub slot: usize,
    /// Slots that it has beyond one for each window.
    pub halo: usize,
}

/// Offsets share a strip if they differ by a multiple of the stride, and by no more than a block.
/// So a line's length depends on neither stride nor dilation.
pub(super) struct Strips {
    pub strips: Vec<Strip>,
    /// The slot that each offset reads for the first window.
    pub slots: Vec<usize>,
    /// Slots in the line.
    pub len: usize,
}

impl Strips {
    /// For `block` windows that are `stride` apart and read these `offsets` from their origins.
    pub(super) fn new(offsets: &[isize], stride: usize, block: usize) -> Self {
        let mut order: Vec<usize> = (0..offsets.len()).collect();
        order.sort_by_key(|&i| (offsets[i].rem_euclid(stride as isize), offsets[i]));
        let mut strips = Vec::<Strip>::new();
        let mut slots = vec![0; offsets.len()];
        let mut len = 0;
        for i in order {
            let joined = strips.last_mut().and_then(|strip| {
                let distance = usize::try_from(offsets[i] - strip.offset).ok()?;
                let halo = distance / stride;
                (distance % stride == 0 && halo <= strip.halo + block).then(|| {
                    strip.halo = halo;
                    strip.slot + halo
                })
            });
            slots[i] = joined.unwrap_or_else(|| {
                strips.push(Strip { offset: offsets[i], slot: len, halo: 0 });
                len
            });
            len = slots[i] + block;
        }
        Self { strips, slots, len }
    }
}

#[test]
fn a_line_is_short_whatever_the_dilation() {
    let near = Strips::new(&[-2, -1, 0, 1, 2], 2, 8);
    assert_eq!((near.slots, near.len), (vec![0, 10, 1, 11, 2], 19));
    assert_eq!(Strips::new(&[0, 1 << 20, 2 << 20], 1, 8).len, 24);
}
