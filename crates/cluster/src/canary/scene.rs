//! Watches the ReplicaSets and pods of one Deployment, for as long as it is attended to.

use foldhash::HashMap;
use k8s_openapi::api::{apps::v1::ReplicaSet, core::v1::Pod};
use kube::ResourceExt;
use lodesman_objects::{Deployment, Key};
use lodesman_release::canary::{Gate, Revision, RolloutPod};
use tokio::{sync::mpsc, task::JoinSet};

use crate::{
    Cluster,
    deployment::{gates::HOLDER_LABEL, workload},
    watch::{Tolerant, Update, Watch},
};

pub(super) struct Scene {
    revisions: HashMap<Key, Revision>,
    pods: HashMap<Key, RolloutPod>,
    messages: mpsc::Receiver<Message>,
    /// Dropping the set ends the watches.
    _watches: JoinSet<()>,
}

enum Message {
    Revisions(Update<Revision>),
    Pods(Update<RolloutPod>),
}

impl Scene {
    /// Returns once both kinds have been listed. `holder` is the controller's namespace.
    pub async fn watch(cluster: &Cluster, holder: &str, of: &Deployment) -> Result<Self, String> {
        let (namespace, selector) = (Some(&*of.key.namespace), workload::selector(of));
        let (name, uid, holder) = (of.key.name.clone(), of.uid.clone(), holder.to_owned());
        let (mut watches, (sender, messages)) = (JoinSet::new(), mpsc::channel(32));
        let read = move |set: Tolerant<ReplicaSet>| workload::revision(&set.into_inner()?, &uid);
        let watch = Watch::new(cluster.api(namespace)).labels(&selector).sparse();
        watches.spawn(watch.run(read, Message::Revisions, sender.clone()));
        let read = move |pod: Tolerant<Pod>| {
            let pod = pod.into_inner().filter(|pod| workload::is_pod_of(pod, &name))?;
            let summary = workload::summary(&pod)?;
            // A gate that another installation has shut is not this one's to open.
            let is_foreign = pod.labels().get(HOLDER_LABEL).is_some_and(|label| *label != holder);
            Some(RolloutPod {
                gate: if is_foreign { Gate::Absent } else { summary.gate },
                ..summary
            })
        };
        let watch = Watch::new(cluster.api(namespace)).labels(&selector).sparse();
        watches.spawn(watch.run(read, Message::Pods, sender));

        let (revisions, pods) = Default::default();
        let (mut scene, mut lists) = (Self { revisions, pods, messages, _watches: watches }, 0);
        while lists < 2 {
            match scene.messages.recv().await.ok_or("its watches have ended")? {
                Message::Revisions(Update::Unlisted { cause, .. })
                | Message::Pods(Update::Unlisted { cause, .. }) => return Err(cause),
                message => lists += usize::from(scene.apply(message)),
            }
        }
        Ok(scene)
    }

    pub async fn changed(&mut self) {
        match self.messages.recv().await {
            Some(message) => _ = self.apply(message),
            None => std::future::pending().await,
        }
    }

    pub fn now(&mut self) -> (Vec<Revision>, Vec<RolloutPod>) {
        while let Ok(message) = self.messages.try_recv() {
            self.apply(message);
        }
        (self.revisions.values().cloned().collect(), self.pods.values().cloned().collect())
    }

    fn apply(&mut self, message: Message) -> bool {
        match message {
            Message::Revisions(update) => update.apply_to(&mut self.revisions),
            Message::Pods(update) => update.apply_to(&mut self.pods),
        }
    }
}
