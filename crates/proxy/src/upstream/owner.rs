//! The client on whose behalf a request is sent, and to whom a signed-in connection belongs.

use std::{net::IpAddr, rc::Rc};

use crate::{client::Client, telemetry::Record};

/// `C` is the client's connection, borrowed or held.
#[derive(Clone, Copy)]
pub(super) struct Owner<C> {
    pub client: C,
    /// A trusted load balancer may carry several people's requests on one connection.
    pub address: IpAddr,
}

pub(super) type BorrowedOwner<'a> = Owner<&'a Rc<Client>>;

impl<'a> BorrowedOwner<'a> {
    pub fn of(record: &'a Record) -> Self {
        Self { client: &record.client, address: record.origin.client }
    }

    pub fn held(self) -> Owner<Rc<Client>> {
        Owner { client: self.client.clone(), address: self.address }
    }
}
