//! The settings of TCP and UDP listeners, whose traffic is relayed without being read.

use std::time::Duration;

#[derive(Clone, Copy, Debug, Default)]
pub struct StreamSettings {
    pub idle_limit: Duration,
    pub responses: u32,
    pub retries: bool,
    pub tries: u32,
}

impl StreamSettings {
    pub fn tries(&self) -> usize {
        match self.tries {
            _ if !self.retries => 1,
            0 => usize::MAX,
            tries => tries as usize,
        }
    }
}
