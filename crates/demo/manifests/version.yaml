---
apiVersion: v1
kind: Service
metadata:
  name: $VERSION
spec:
  ports:
    - { port: 80, targetPort: $PORT }
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata:
  name: $VERSION
  labels:
    kubernetes.io/service-name: $VERSION
addressType: IPv4
ports:
  - port: $PORT
endpoints:
  - addresses: [127.0.0.1]
