//! Moves a long response from a backend's socket to a client's without copying it, by `splice`
//! through a pipe. Each worker has a few pipes, and a response that finds none free is copied.

use std::{
    cell::RefCell,
    io,
    os::fd::OwnedFd,
    rc::Rc,
    sync::Arc,
    task::{Context, Poll, ready},
};

use rustix::pipe::{PipeFlags, SpliceFlags, fcntl_setpipe_size, pipe_with, splice};
use tokio::{io::Interest, net::TcpStream};

use crate::budgets::{BudgetClaim, Budgets, Resource};

/// Clients that stop reading can tie up this many, and no more.
const PIPE_LIMIT: usize = 16;
/// The most that a pipe holds.
const PIPE_SIZE: usize = 1 << 20;

#[derive(Default)]
pub(crate) struct Pipes {
    idle: RefCell<Vec<Pipe>>,
    /// Every open pipe holds a reference.
    open: Rc<()>,
}

pub(crate) struct Pipe {
    outlet: OwnedFd,
    inlet: OwnedFd,
    /// The bytes that are in the pipe.
    held: usize,
    _claim: BudgetClaim,
    _open: Rc<()>,
}

impl Pipes {
    /// An empty pipe. `None` if all are in use, or if the budgets are too tight for a new one.
    pub fn take(&self, budgets: &Arc<Budgets>) -> Option<Pipe> {
        self.idle.borrow_mut().pop().or_else(|| self.open_new(budgets))
    }

    /// A pipe that still holds bytes is closed, so they can never reach another client.
    pub fn put(&self, pipe: Pipe) {
        if pipe.held == 0 {
            self.idle.borrow_mut().push(pipe);
        }
    }

    pub fn close_idle(&self) {
        self.idle.borrow_mut().clear();
    }

    fn open_new(&self, budgets: &Arc<Budgets>) -> Option<Pipe> {
        if Rc::strong_count(&self.open) > PIPE_LIMIT {
            return None;
        }
        let mut claim = budgets.claim(None);
        for (resource, amount) in [(Resource::Descriptors, 2), (Resource::Memory, PIPE_SIZE)] {
            claim.set(resource, amount);
            claim.is_plentiful(resource).then_some(())?;
        }
        let (outlet, inlet) = pipe_with(PipeFlags::CLOEXEC | PipeFlags::NONBLOCK).ok()?;
        // The kernel may refuse this size. A smaller pipe only takes more system calls.
        _ = fcntl_setpipe_size(&inlet, PIPE_SIZE);
        Some(Pipe { outlet, inlet, held: 0, _claim: claim, _open: self.open.clone() })
    }
}

impl Pipe {
    /// Moves up to `most` bytes from `socket` into the pipe. 0 is the end of the stream. The pipe
    /// must be empty, or its being full would be taken for the socket's having nothing.
    pub fn poll_fill(
        &mut self,
        cx: &mut Context<'_>,
        socket: &TcpStream,
        most: u64,
    ) -> Poll<io::Result<usize>> {
        let most = most.min(PIPE_SIZE as u64) as usize;
        let fill = || Ok(splice(socket, None, &self.inlet, None, most, SpliceFlags::NONBLOCK)?);
        loop {
            ready!(socket.poll_read_ready(cx))?;
            match socket.try_io(Interest::READABLE, fill) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                moved => return Poll::Ready(moved.inspect(|moved| self.held += moved)),
            }
        }
    }

    /// Moves bytes from the pipe to `socket`, and returns whether the pipe is then empty.
    pub fn poll_drain(
        &mut self,
        cx: &mut Context<'_>,
        socket: &TcpStream,
    ) -> Poll<io::Result<bool>> {
        let held = self.held;
        let drain = || Ok(splice(&self.outlet, None, socket, None, held, SpliceFlags::NONBLOCK)?);
        loop {
            ready!(socket.poll_write_ready(cx))?;
            match socket.try_io(Interest::WRITABLE, drain) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                Ok(0) if held > 0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                moved => {
                    self.held -= moved?;
                    return Poll::Ready(Ok(self.held == 0));
                }
            }
        }
    }
}
