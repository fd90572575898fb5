# Three nodes, one running pod, and pending pods to place:
#
#   lodesman simulate -f examples/scheduling/cluster.yaml
#   lodesman explain pod report -f examples/scheduling/cluster.yaml
apiVersion: v1
kind: Node
metadata:
  name: east-1
  labels: {kubernetes.io/hostname: east-1, topology.kubernetes.io/zone: east}
status:
  allocatable: {cpu: 4, memory: 8Gi, pods: 110}
---
apiVersion: v1
kind: Node
metadata:
  name: west-1
  labels: {kubernetes.io/hostname: west-1, topology.kubernetes.io/zone: west}
status:
  allocatable: {cpu: 4, memory: 8Gi, pods: 110}
---
apiVersion: v1
kind: Node
metadata:
  name: gpu-1
  labels: {kubernetes.io/hostname: gpu-1, topology.kubernetes.io/zone: west}
spec:
  taints: [{key: example.com/gpu, effect: NoSchedule}]
status:
  allocatable: {cpu: 8, memory: 32Gi, pods: 110, example.com/gpu: 1}
---
apiVersion: v1
kind: Pod
metadata:
  name: cache
spec:
  nodeName: east-1
  containers:
  - name: cache
    image: example.com/cache:1
    resources:
      requests: {cpu: 1, memory: 2Gi}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  replicas: 4
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      containers:
      - name: web
        image: example.com/web:1
        resources:
          requests: {cpu: 500m, memory: 1Gi}
---
apiVersion: v1
kind: Pod
metadata:
  name: report
spec:
  containers:
  - name: report
    image: example.com/report:1
    resources:
      requests: {cpu: 2, memory: 12Gi}
