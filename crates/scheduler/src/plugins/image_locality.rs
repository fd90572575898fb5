//! ImageLocality: prefers the nodes that already have the pod's images.

use lodesman_objects::Pod;

use crate::{
    cache::{Cache, NodeId},
    framework::{Definition, MAX_SCORE, Plugin},
    point::Point,
};

/// A node with fewer bytes of the pod's images than this scores 0.
const LEAST_BYTES: i64 = 23 << 20;
/// A node with this many bytes for each container gets the full score.
const MOST_BYTES: i64 = 1000 << 20;

pub(super) const PLUGIN: Definition =
    Definition { points: &[Point::Score], args: None, build: |_| Box::new(ImageLocality) };

struct ImageLocality;

impl Plugin for ImageLocality {
    fn score(&self, pod: &Pod, cache: &Cache, nodes: &[NodeId], scores: &mut [i64]) -> bool {
        let mut images = pod.spec.images.iter().filter_map(|name| cache.image(name)).peekable();
        if images.peek().is_none() {
            return true;
        }
        for image in images {
            // A rare image counts for less, or its pods would pile up on the few nodes with it.
            let bytes = (image.size as f64
                * (image.nodes.len() as f64 / cache.nodes().len() as f64))
                as i64;
            for (score, _) in
                scores.iter_mut().zip(nodes).filter(|(_, id)| image.nodes.contains(id))
            {
                *score = score.saturating_add(bytes);
            }
        }
        let most = MOST_BYTES * pod.spec.images.len().max(1) as i64;
        for score in scores.iter_mut().filter(|score| **score != 0) {
            *score = MAX_SCORE * ((*score).clamp(LEAST_BYTES, most) - LEAST_BYTES)
                / (most - LEAST_BYTES);
        }
        true
    }
}
