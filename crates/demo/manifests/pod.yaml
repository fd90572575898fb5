# The pods share one address and differ in their ports, so each needs a slice of its own.
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata:
  name: $POD
  labels:
    kubernetes.io/service-name: web
addressType: IPv4
ports:
  - port: $PORT
endpoints:
  - addresses: [127.0.0.1]
    conditions: { ready: $READY, serving: $READY }
    targetRef: { kind: Pod, name: $POD }
