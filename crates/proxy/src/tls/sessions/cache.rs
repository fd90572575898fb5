//! Holds TLS sessions up to a number of bytes, and drops the oldest to make room.
//!
//! rustls's own cache counts sessions and not bytes, and searches through all of them to remove one.

use std::{collections::VecDeque, fmt};

use foldhash::HashMap;

/// An estimate of what a session takes in the map and in the queue.
const OVERHEAD: usize = 128;

/// rustls makes these up at random.
type Id = [u8; 32];

#[derive(Default)]
pub(super) struct Cache {
    sessions: HashMap<Id, Box<[u8]>>,
    /// Each id with its size, oldest first. One that was taken stays until its turn comes.
    queue: VecDeque<(Id, usize)>,
    /// The sum of the sizes in the queue.
    size: usize,
}

impl Cache {
    /// Returns whether the session is kept.
    pub fn put(&mut self, id: &[u8], session: Vec<u8>, limit: usize) -> bool {
        let size = session.len() + OVERHEAD;
        let Some(id) = Id::try_from(id).ok().filter(|_| size <= limit) else { return false };
        while self.size + size > limit
            && let Some((oldest, size)) = self.queue.pop_front()
        {
            self.sessions.remove(&oldest);
            self.size -= size;
        }
        self.sessions.insert(id, session.into());
        self.queue.push_back((id, size));
        self.size += size;
        true
    }

    pub fn get(&self, id: &[u8]) -> Option<&[u8]> {
        self.sessions.get(id).map(Box::as_ref)
    }

    pub fn take(&mut self, id: &[u8]) -> Option<Box<[u8]>> {
        self.sessions.remove(id)
    }
}

/// The sessions hold secrets, so they are left out.
impl fmt::Debug for Cache {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cache").field("size", &self.size).finish_non_exhaustive()
    }
}
