//! The client on whose behalf a request is sent, and to whom a signed-in connection belongs.

use std::{net::IpAddr, rc::Rc};

use crate::{client::Client, request::RequestContext};

/// `C` is the client's connection, borrowed or held.
#[derive(Clone, Copy)]
pub(super) struct Owner<C> {
    pub client: C,
    /// A trusted load balancer may carry several people's requests on one connection.
    pub address: IpAddr,
}

pub(super) type BorrowedOwner<'a> = Owner<&'a Rc<Client>>;

impl<'a> BorrowedOwner<'a> {
    pub fn of(context: &'a RequestContext) -> Self {
        Self { client: &context.client, address: context.provenance.client }
    }

    pub fn held(self) -> Owner<Rc<Client>> {
        Owner { client: self.client.clone(), address: self.address }
    }
}
