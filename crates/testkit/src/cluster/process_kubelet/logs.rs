//! The pods' output, and the part of a kubelet's API from which the API server gets `pods/log`.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Write};
use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use http::{Response, Uri};
use jiff::Timestamp;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::net::unix::pipe;

use crate::cluster::Kubelet;
use crate::{Backend, body};

#[derive(Clone)]
pub(super) struct Logs {
    folder: PathBuf,
    /// By `NAMESPACE_NAME`. A line keeps the time at which it came, for `sinceTime`.
    lines: Arc<Mutex<HashMap<String, Vec<Line>>>>,
}

type Line = (Timestamp, Vec<u8>);

impl Logs {
    pub(super) fn new(folder: PathBuf) -> Self {
        Self { folder, lines: Arc::default() }
    }

    /// Returns the pipe to which this pod's program is to write.
    pub(super) fn record(&self, namespace: &str, name: &str) -> io::Result<io::PipeWriter> {
        let (reader, writer) = io::pipe()?;
        let mut reader = BufReader::new(pipe::Receiver::from_owned_fd(reader.into())?);
        let (pod, lines) = (format!("{namespace}_{name}"), Arc::clone(&self.lines));
        let mut file = File::create(self.folder.join(format!("{pod}.log")))?;
        lines.lock().unwrap().insert(pod.clone(), Vec::new());
        tokio::spawn(async move {
            let mut line = Vec::new();
            while reader.read_until(b'\n', &mut line).await.is_ok_and(|length| length > 0) {
                let _ = file.write_all(&line);
                let line = (Timestamp::now(), std::mem::take(&mut line));
                lines.lock().unwrap().entry(pod.clone()).or_default().push(line);
            }
        });
        Ok(writer)
    }

    /// The API server does not check a kubelet's certificate unless it is told to.
    pub(super) fn serve(&self, node: Ipv4Addr) -> Backend {
        let logs = self.clone();
        Backend::named("kubelet").on(node).port(Kubelet::PORT).tls().serve(move |request| {
            let log = logs.read(request.uri());
            let reply = Response::builder().status(if log.is_some() { 200 } else { 404 });
            std::future::ready(reply.body(body::whole(log.unwrap_or_default())).unwrap())
        })
    }

    /// Answers `/containerLogs/NAMESPACE/POD/CONTAINER`. Of the options, it knows `sinceTime`.
    fn read(&self, target: &Uri) -> Option<Vec<u8>> {
        let mut path = target.path().strip_prefix("/containerLogs/")?.split('/');
        let pod = format!("{}_{}", path.next()?, path.next()?);
        let mut options = target.query().unwrap_or_default().split('&');
        let since = match options.find_map(|option| option.strip_prefix("sinceTime=")) {
            Some(time) => time.replace("%3A", ":").replace("%2B", "+").parse().ok()?,
            None => Timestamp::MIN,
        };
        let lines = self.lines.lock().unwrap();
        let recent = lines.get(&pod)?.iter().filter(|(time, _)| *time >= since);
        Some(recent.map(|(_, line)| line.as_slice()).collect::<Vec<_>>().concat())
    }
}
