//! The short form of `cargo xtask bench rollouts`.

use std::path::Path;

use lodesman_testkit::cluster;
use lodesman_testkit::cluster::rollouts::{Contender, Rollouts};

use crate::support::BINARY;

#[test]
fn with_revision_spread_no_rolling_update_ends_skewed() {
    cluster::test(async |cluster| {
        let contender = Contender::LodesmanWithRevisionSpread(Path::new(BINARY));
        assert_eq!(Rollouts::prepare(cluster).await.skews(contender, 5).await, [0; 5]);
    });
}
