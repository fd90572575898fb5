//! Stands in for a cloud's load balancers, and for kube-proxy behind them.

use std::collections::HashMap;
use std::net::{Ipv4Addr, SocketAddr};

use rand::seq::IteratorRandom;
use serde_json::{Value, json};
use tokio::sync::watch::Receiver;
use tokio::task::AbortHandle;

use super::api::{Api, with_body};
use super::forward::Forwarder;
use super::json::{items, names, text};
use super::sandbox;
use super::watch::{Objects, watch};

/// Gives each Service of type LoadBalancer an address in 10.246.0.0/16, and forwards each of its
/// ports to a random ready endpoint. A `loadBalancerIP` is honoured if it is a free address of that
/// pool, and ignored otherwise.
pub struct LoadBalancer(AbortHandle);

impl LoadBalancer {
    /// An address of the pool that a Service gets only by asking for it.
    pub const SPARE_ADDRESS: Ipv4Addr = Ipv4Addr::new(10, 246, 0, 10);

    pub fn start(api: &Api) -> Self {
        sandbox::ip("address add 10.246.0.1/16 dev lo").expect("the pool of addresses");
        let mut services = watch(api, "/api/v1/services");
        let mut slices = watch(api, "/apis/discovery.k8s.io/v1/endpointslices");
        let mut pool =
            Pool { api: api.clone(), slices: slices.clone(), fronts: HashMap::new(), given: 0 };
        let task = tokio::spawn(async move {
            loop {
                let is_balanced = |service: &&Value| service["spec"]["type"] == "LoadBalancer";
                let balanced = services.borrow().values().filter(is_balanced).cloned().collect();
                pool.reconcile(balanced).await;
                tokio::select! { _ = services.changed() => {}, _ = slices.changed() => {} }
            }
        });
        Self(task.abort_handle())
    }
}

impl Drop for LoadBalancer {
    fn drop(&mut self) {
        self.0.abort();
    }
}

const FIRST_ADDRESS: Ipv4Addr = Ipv4Addr::new(10, 246, 1, 1);

struct Pool {
    api: Api,
    slices: Receiver<Objects>,
    /// By the Service's UID.
    fronts: HashMap<String, Front>,
    given: u32,
}

/// One Service's load balancer.
struct Front {
    address: Ipv4Addr,
    ports: HashMap<ServicePort, Forwarder>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct ServicePort {
    name: String,
    number: u16,
    is_udp: bool,
}

impl Pool {
    async fn reconcile(&mut self, services: Vec<Value>) {
        let is_gone = |uid: &String, _: &mut Front| {
            services.iter().all(|service| service["metadata"]["uid"] != *uid)
        };
        for (_, front) in self.fronts.extract_if(is_gone).collect::<Vec<_>>() {
            front.close().await;
        }
        for service in &services {
            // A real load balancer takes far longer to appear than the Service's endpoints do.
            if slices_of(&self.slices.borrow(), names(service)).next().is_none() {
                continue;
            }
            let uid = text(&service["metadata"]["uid"]);
            let mut front = self.take_front(uid, service).await;
            front.listen(service, &self.slices).await;
            self.publish(service, front.address).await;
            self.fronts.insert(uid.to_owned(), front);
        }
    }

    async fn take_front(&mut self, uid: &str, service: &Value) -> Front {
        let current = self.fronts.remove(uid);
        let requested = text(&service["spec"]["loadBalancerIP"]).parse::<Ipv4Addr>().ok();
        let requested = requested.filter(|it| it.octets()[..2] == [10, 246] && self.is_free(*it));
        match current {
            Some(front) if requested.is_none_or(|address| address == front.address) => {
                return front;
            }
            Some(front) => front.close().await,
            None => {}
        }
        Front { address: requested.unwrap_or_else(|| self.next_address()), ports: HashMap::new() }
    }

    fn next_address(&mut self) -> Ipv4Addr {
        loop {
            let address = Ipv4Addr::from_bits(FIRST_ADDRESS.to_bits() + self.given);
            self.given += 1;
            if self.is_free(address) {
                return address;
            }
        }
    }

    fn is_free(&self, address: Ipv4Addr) -> bool {
        self.fronts.values().all(|front| front.address != address)
    }

    async fn publish(&self, service: &Value, address: Ipv4Addr) {
        if service["status"]["loadBalancer"]["ingress"][0]["ip"] == address.to_string() {
            return;
        }
        let (namespace, name) = names(service);
        let path = format!("/api/v1/namespaces/{namespace}/services/{name}/status");
        let patch = json!({"status": {"loadBalancer": {"ingress": [{"ip": address}]}}});
        // The Service may be gone by now, and then the watch is about to say so.
        let request = with_body("PATCH", &path, "application/merge-patch+json", &patch);
        let _ = self.api.send(request).await;
    }
}

impl Front {
    /// Opens the Service's new ports and closes those that it lost. The others are not disturbed.
    async fn listen(&mut self, service: &Value, slices: &Receiver<Objects>) {
        let wanted: Vec<_> = items(&service["spec"]["ports"]).map(ServicePort::read).collect();
        let lost: Vec<_> = self.ports.extract_if(|port, _| !wanted.contains(port)).collect();
        for (_, forwarder) in lost {
            forwarder.close().await;
        }
        for port in wanted {
            if self.ports.contains_key(&port) {
                continue;
            }
            let (slices, service, name) = (slices.clone(), service.clone(), port.name.clone());
            let choose = move || choose_endpoint(&slices.borrow(), &service, &name);
            let address = SocketAddr::from((self.address, port.number));
            let forwarder = if port.is_udp {
                Forwarder::udp(address, choose).await
            } else {
                Forwarder::tcp(address, choose).await
            };
            self.ports.insert(port, forwarder);
        }
    }

    async fn close(self) {
        for forwarder in self.ports.into_values() {
            forwarder.close().await;
        }
    }
}

impl ServicePort {
    fn read(port: &Value) -> Self {
        Self {
            name: text(&port["name"]).to_owned(),
            number: serde_json::from_value(port["port"].clone()).expect("a port"),
            is_udp: port["protocol"] == "UDP",
        }
    }
}

/// An EndpointSlice gives each `targetPort` as a number, under the name of the Service's port.
fn choose_endpoint(slices: &Objects, service: &Value, port_name: &str) -> Option<SocketAddr> {
    let endpoints = slices_of(slices, names(service)).flat_map(|slice| {
        let port = items(&slice["ports"]).find(|port| text(&port["name"]) == port_name);
        let ready = items(&slice["endpoints"]).filter(|it| it["conditions"]["ready"] != false);
        ready.filter_map(move |endpoint| {
            let number = port?["port"].as_u64()?.try_into().ok()?;
            Some(SocketAddr::new(text(&endpoint["addresses"][0]).parse().ok()?, number))
        })
    });
    endpoints.choose(&mut rand::rng())
}

fn slices_of<'s>(slices: &'s Objects, service: (&str, &str)) -> impl Iterator<Item = &'s Value> {
    slices.values().filter(move |slice| {
        let owner = text(&slice["metadata"]["labels"]["kubernetes.io/service-name"]);
        (names(slice).0, owner) == service
    })
}
