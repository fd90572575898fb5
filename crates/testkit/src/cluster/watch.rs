//! A local copy of one of the API server's collections, for stand-ins that would poll too much.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, bail};
use http_body_util::BodyExt;
use serde_json::Value;
use tokio::sync::watch::{Receiver, Sender, channel};

use super::api::{Api, authorized};
use super::json::{items, text};
use crate::{Request, body};

/// By UID.
pub(super) type Objects = BTreeMap<String, Value>;

/// Follows a collection such as `/api/v1/pods`, for as long as anybody holds the result.
pub(super) fn watch(api: &Api, path: &'static str) -> Receiver<Objects> {
    let (api, (sender, receiver)) = (api.clone(), channel(Objects::new()));
    tokio::spawn(async move {
        let keep_following = async {
            loop {
                // The API server may end a watch at any time. A new list makes up for the gap.
                let _ = follow(&api, path, &sender).await;
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        };
        tokio::select! { () = sender.closed() => {}, () = keep_following => {} }
    });
    receiver
}

async fn follow(api: &Api, path: &str, objects: &Sender<Objects>) -> anyhow::Result<()> {
    let list: Value = serde_json::from_slice(&api.send(Request::get(path)).await?.body)?;
    let version = list["metadata"]["resourceVersion"].as_str().context("no list")?;
    objects.send_replace(items(&list["items"]).map(|it| (uid(it), it.clone())).collect());

    let request = authorized(Request::get(&format!("{path}?watch=1&resourceVersion={version}")));
    let mut events = api.client().await?.stream(&request, body::whole("")).await.into_body();
    let mut unread = Vec::new();
    while let Some(frame) = events.frame().await {
        unread.extend_from_slice(&frame?.into_data().unwrap_or_default());
        while let Some(end) = unread.iter().position(|byte| *byte == b'\n') {
            let mut event: Value = serde_json::from_slice(unread.drain(..=end).as_slice())?;
            let object = event["object"].take();
            match text(&event["type"]) {
                "ADDED" | "MODIFIED" => {
                    objects.send_modify(|all| drop(all.insert(uid(&object), object)));
                }
                "DELETED" => objects.send_modify(|all| drop(all.remove(&uid(&object)))),
                _ => bail!("the watch failed: {object}"),
            }
        }
    }
    Ok(())
}

fn uid(object: &Value) -> String {
    text(&object["metadata"]["uid"]).to_owned()
}
