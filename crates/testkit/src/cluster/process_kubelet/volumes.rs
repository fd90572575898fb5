//! A container's volumes, as plain folders.
//!
//! Mounting them at their `mountPath` would need a root file system for each pod. Instead, the
//! paths in the container's arguments and variables are changed to lead to the folders.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, bail};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use crate::Request;
use crate::cluster::Api;
use crate::cluster::json::{items, names, text};

/// Each `mountPath`, with the folder that stands in for it.
pub(super) struct Volumes(Vec<(String, PathBuf)>);

impl Volumes {
    /// Waits for Secrets and ConfigMaps that do not exist yet, as a kubelet does.
    pub(super) async fn write(api: &Api, pod: &Value, parent: &Path) -> anyhow::Result<Self> {
        let mut mounts = Vec::new();
        for mount in items(&pod["spec"]["containers"][0]["volumeMounts"]) {
            let name = text(&mount["name"]);
            let volume = items(&pod["spec"]["volumes"]).find(|volume| volume["name"] == name);
            let folder = parent.join(name);
            fs::create_dir_all(&folder)?;
            let filled = fill(api, names(pod).0, volume.unwrap_or(&Value::Null), &folder).await;
            filled.with_context(|| format!("the volume {name}"))?;
            mounts.push((text(&mount["mountPath"]).to_owned(), folder));
        }
        Ok(Self(mounts))
    }

    /// Changes a value of the form `PATH` or `--flag=PATH`, if the path is inside a volume.
    pub(super) fn relocate(&self, value: &str) -> String {
        let (flag, path) = value.split_at(value.find('=').map_or(0, |at| at + 1));
        let relocated = self.0.iter().find_map(|(mount_path, folder)| {
            Some(folder.join(Path::new(path).strip_prefix(mount_path).ok()?))
        });
        relocated.map_or_else(|| value.to_owned(), |path| format!("{flag}{}", path.display()))
    }
}

async fn fill(api: &Api, namespace: &str, volume: &Value, folder: &Path) -> anyhow::Result<()> {
    let (plural, source, name) = if let Some(secret) = volume.get("secret") {
        ("secrets", secret, text(&secret["secretName"]))
    } else if let Some(map) = volume.get("configMap") {
        ("configmaps", map, text(&map["name"]))
    } else if volume["emptyDir"].is_object() {
        return Ok(());
    } else {
        bail!("only a Secret, a ConfigMap or an emptyDir can be mounted");
    };
    let object = wait_for(api, &format!("/api/v1/namespaces/{namespace}/{plural}/{name}")).await?;
    for (key, value) in object["data"].as_object().into_iter().flatten() {
        let file = match items(&source["items"]).find(|item| item["key"] == *key) {
            Some(item) => text(&item["path"]),
            None if source["items"].is_array() => continue,
            None => key,
        };
        let contents = match plural {
            "secrets" => BASE64_STANDARD.decode(text(value))?,
            _ => text(value).into(),
        };
        fs::write(folder.join(file), contents)?;
    }
    Ok(())
}

async fn wait_for(api: &Api, path: &str) -> anyhow::Result<Value> {
    loop {
        let reply = api.send(Request::get(path)).await?;
        if reply.status == 200 {
            return Ok(serde_json::from_slice(&reply.body)?);
        }
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
}
