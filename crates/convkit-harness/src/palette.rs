//! Colours for classes.

/// Okabe and Ito's palette, which stays distinct under colour blindness. It repeats after six.
pub fn class_colour(class: usize) -> [u8; 3] {
    const COLOURS: [[u8; 3]; 6] = [
        [230, 159, 0],
        [86, 180, 233],
        [0, 158, 115],
        [240, 228, 66],
        [204, 121, 167],
        [213, 94, 0],
    ];
    COLOURS[class % COLOURS.len()]
}
