//! The gates trust an empty log, so the log must miss nothing.

use convkit_gates::recorder::{Recorder, Target};
use cubecl::Runtime;

#[test]
fn uploads_allocations_and_read_backs_are_logged_once_and_for_their_own_device() {
    let client = <Recorder>::client(&Target::H100);
    let uploaded = client.create_from_slice(&[7; 512]);
    drop(client.empty(1024));
    client.read_one(uploaded).unwrap();

    assert_eq!(Recorder::take_log(Target::Webgpu).read_backs, 0);
    let log = Recorder::take_log(Target::H100);
    assert_eq!((log.uploads, log.read_backs), (1, 1));
    assert_eq!(log.allocations, [512, 1024]);
    assert_eq!(Recorder::take_log(Target::H100).read_backs, 0);
}
