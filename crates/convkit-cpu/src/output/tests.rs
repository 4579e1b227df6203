//! Each way to miswrite a result is caught.

#![allow(unsafe_code)]

use super::{OrderedOutput, Output};
use crate::context::Context;
use crate::parts::Area;

/// Columns 1 and 2 of a result of two rows of four.
const MIDDLE: Area = Area { start: 1, rows: 2, pitch: 4, len: 2 };

#[test]
#[should_panic(expected = "outside its region")]
fn a_write_beside_a_region_is_refused() {
    let output = Output::new(&Context::current(), 8);
    // SAFETY: it is the only region.
    unsafe { output.region(MIDDLE) }.fill(0, 1..3, 0f32);
}

#[test]
#[should_panic(expected = "past its result")]
fn a_region_past_the_end_is_refused() {
    let output = Output::<f32>::new(&Context::current(), 6);
    // SAFETY: it is the only region.
    unsafe { output.region(MIDDLE) };
}

#[test]
#[should_panic(expected = "handed out in order")]
fn stretches_that_overlap_are_refused() {
    let output = OrderedOutput::<f32>::new(&Context::current(), 8);
    let _both = [output.next(0..5), output.next(4..8)];
}

#[test]
#[should_panic(expected = "elements written")]
fn a_stretch_that_was_not_filled_is_refused() {
    let output = OrderedOutput::<f32>::new(&Context::current(), 8);
    drop(output.next(0..8));
    output.finish();
}

#[cfg(feature = "testing")]
mod audit {
    use super::*;

    fn audited() -> Output<f32> {
        Output::new(&Context { audit: true, ..Context::current() }, 8)
    }

    #[test]
    #[should_panic(expected = "element 6 of a result is handed to two tasks")]
    fn finds_regions_that_overlap() {
        let output = audited();
        // SAFETY: the audit panics before the second region exists.
        let _both = unsafe { [output.region(MIDDLE), output.region(Area::of(6..8))] };
    }

    #[test]
    #[should_panic(expected = "element 6 of a result is written twice")]
    fn finds_a_second_write() {
        let output = audited();
        // SAFETY: it is the only region.
        let mut region = unsafe { output.region(MIDDLE) };
        region.fill(1, 0..2, 0.0);
        region.fill(1, 1..2, 0.0);
    }

    #[test]
    #[should_panic(expected = "element 7 of a result is never written")]
    fn finds_a_gap() {
        let output = audited();
        // SAFETY: it is the only region, and the audit panics before the gap can be read.
        unsafe {
            output.region(Area::of(0..8)).fill(0, 0..7, 0.0);
            output.finish();
        }
    }
}
