//! Limits the memory and disk space that the buffered request bodies of one connection take
//! together. An HTTP/2 client can have many uploads going at once.

use std::{
    cell::{Cell, RefCell},
    collections::BTreeMap,
    rc::Rc,
    task::{Context, Poll, Waker},
};

/// When the uploads have more than this on disk, all but the oldest wait.
const SPOOL_LIMIT: usize = 32 << 20;
/// When the uploads have more than this in memory, each goes to disk as soon as it exceeds
/// `client-body-buffer-size`.
const MEMORY_LIMIT: usize = 512 << 10;

/// All the uploads of one connection.
#[derive(Default)]
pub(crate) struct Uploads {
    in_memory: Cell<usize>,
    on_disk: Cell<usize>,
    /// The uploads that are on disk, oldest first, with the wakers of those that wait.
    queue: RefCell<BTreeMap<u64, Option<Waker>>>,
}

/// One upload's share of the connection's totals. Dropping it gives that share back.
pub(crate) struct UploadShare {
    uploads: Rc<Uploads>,
    in_memory: usize,
    on_disk: usize,
    /// Its key in the queue.
    place: Option<u64>,
}

impl UploadShare {
    pub fn new(uploads: Rc<Uploads>) -> Self {
        Self { uploads, in_memory: 0, on_disk: 0, place: None }
    }

    pub fn is_memory_short(&self) -> bool {
        self.uploads.in_memory.get() > MEMORY_LIMIT
    }

    /// Notes how many bytes the upload holds now.
    pub fn holds(&mut self, in_memory: usize, on_disk: usize) {
        let all = &self.uploads;
        all.in_memory.set(all.in_memory.get() - self.in_memory + in_memory);
        all.on_disk.set(all.on_disk.get() - self.on_disk + on_disk);
        (self.in_memory, self.on_disk) = (in_memory, on_disk);
        if on_disk > 0 && self.place.is_none() {
            let mut queue = all.queue.borrow_mut();
            let place = queue.last_key_value().map_or(0, |(last, _)| last + 1);
            queue.insert(place, None);
            self.place = Some(place);
        }
    }

    /// Ready when the upload may take in more. The oldest always may, so the others get their turn.
    pub fn poll_turn(&self, cx: &Context<'_>) -> Poll<()> {
        let mut queue = self.uploads.queue.borrow_mut();
        let oldest = queue.first_key_value().map(|(place, _)| *place);
        match self.place {
            Some(place) if self.uploads.on_disk.get() > SPOOL_LIMIT && Some(place) != oldest => {
                queue.insert(place, Some(cx.waker().clone()));
                Poll::Pending
            }
            _ => Poll::Ready(()),
        }
    }
}

impl Drop for UploadShare {
    fn drop(&mut self) {
        self.holds(0, 0);
        if let Some(place) = self.place {
            let mut queue = self.uploads.queue.borrow_mut();
            queue.remove(&place);
            queue.values_mut().filter_map(Option::take).for_each(Waker::wake);
        }
    }
}
