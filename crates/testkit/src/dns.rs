//! A name server on loopback, whose records a test changes as it goes.

use std::collections::HashMap;
use std::net::Ipv4Addr;
use std::sync::{Arc, Mutex};

use tempfile::NamedTempFile;
use tokio::net::UdpSocket;
use tokio::task::AbortHandle;

const TYPE_A: [u8; 2] = [0, 1];
const SERVFAIL: u8 = 2;
const NXDOMAIN: u8 = 3;

/// It knows no name but those that are [set](Self::set). The search domain is `search.test`, and
/// `ndots` is 2.
pub struct NameServer {
    port: u16,
    zone: Arc<Mutex<Zone>>,
    resolv_conf: NamedTempFile,
    task: AbortHandle,
}

#[derive(Clone)]
pub enum DnsRecord {
    /// With their TTL in seconds.
    Addresses(Vec<Ipv4Addr>, u32),
    Missing,
    Failing,
    Silent,
}

#[derive(Default)]
struct Zone {
    records: HashMap<String, DnsRecord>,
    questions: Vec<String>,
}

impl NameServer {
    pub async fn start() -> Self {
        let socket = UdpSocket::bind((Ipv4Addr::LOCALHOST, 0)).await.unwrap();
        let (port, zone) = (socket.local_addr().unwrap().port(), Arc::<Mutex<Zone>>::default());
        let resolv_conf = NamedTempFile::new().unwrap();
        let text = "nameserver 127.0.0.1\nsearch search.test\noptions ndots:2\n";
        std::fs::write(&resolv_conf, text).unwrap();
        let served = Arc::clone(&zone);
        let task = tokio::spawn(async move {
            let mut space = [0; 1500];
            while let Ok((length, client)) = socket.recv_from(&mut space).await {
                let answer = served.lock().unwrap().answer(&space[..length]);
                if let Some(answer) = answer {
                    let _ = socket.send_to(&answer, client).await;
                }
            }
        });
        Self { port, zone, resolv_conf, task: task.abort_handle() }
    }

    /// The flags that make `lodesman ingress` ask this server, and no other.
    pub fn arguments(&self) -> [String; 2] {
        let file = self.resolv_conf.path().display();
        [format!("--resolv-conf={file}"), format!("--resolver-port={}", self.port)]
    }

    pub fn set(&self, name: &str, record: DnsRecord) {
        self.zone.lock().unwrap().records.insert(name.to_owned(), record);
    }

    /// How often `name` has been asked for.
    pub fn questions(&self, name: &str) -> usize {
        self.zone.lock().unwrap().questions.iter().filter(|each| *each == name).count()
    }
}

impl Drop for NameServer {
    fn drop(&mut self) {
        self.task.abort();
    }
}

impl DnsRecord {
    /// The addresses `127.0.0.N`.
    pub fn loopback(hosts: &[u8], ttl: u32) -> Self {
        Self::Addresses(hosts.iter().map(|host| Ipv4Addr::new(127, 0, 0, *host)).collect(), ttl)
    }
}

impl Zone {
    fn answer(&mut self, query: &[u8]) -> Option<Vec<u8>> {
        let (mut at, mut labels) = (12, Vec::new());
        while let length @ 1.. = usize::from(query[at]) {
            labels.push(String::from_utf8_lossy(&query[at + 1..][..length]).to_lowercase());
            at += length + 1;
        }
        let name = labels.join(".");
        let record = self.records.get(&name).cloned().unwrap_or(DnsRecord::Missing);
        self.questions.push(name);
        let (code, addresses, ttl) = match record {
            DnsRecord::Addresses(addresses, ttl) if query[at + 1..at + 3] == TYPE_A => {
                (0, addresses, ttl)
            }
            DnsRecord::Addresses(..) => (0, Vec::new(), 0),
            DnsRecord::Missing => (NXDOMAIN, Vec::new(), 0),
            DnsRecord::Failing => (SERVFAIL, Vec::new(), 0),
            DnsRecord::Silent => return None,
        };
        let count = u8::try_from(addresses.len()).unwrap();
        let head = [0x81, 0x80 | code, 0, 1, 0, count, 0, 0, 0, 0];
        let mut answer = [&query[..2], &head, &query[12..at + 5]].concat();
        for address in addresses {
            // A pointer to the question's name, the type A and the class IN.
            answer.extend([0xc0, 12, 0, 1, 0, 1]);
            answer.extend(ttl.to_be_bytes().into_iter().chain([0, 4]).chain(address.octets()));
        }
        Some(answer)
    }
}
