//! A [`Recipe`] for each contender.

mod haproxy;
mod lodesman;
pub mod nginx;
mod traefik;

pub use lodesman::Lodesman;

use super::contender::Recipe;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Peer {
    Nginx,
    Haproxy,
    Traefik,
}

impl Peer {
    pub const ALL: [Self; 3] = [Self::Nginx, Self::Haproxy, Self::Traefik];

    pub fn recipe(self) -> &'static dyn Recipe {
        match self {
            Self::Nginx => &nginx::Nginx,
            Self::Haproxy => &haproxy::Haproxy,
            Self::Traefik => &traefik::Traefik,
        }
    }
}
