# A half in use on n2 leaves no whole there. (From 1.35 the counters stand in a slice of their own.)
# Recorded with the feature gates DRAExtendedResource=true,DRADeviceTaints=true,DRAPartitionableDevices=true,DRAConsumableCapacity=true, the defaults of 1.36.
apiVersion: v1
kind: Node
metadata:
  name: n1
  labels: {kubernetes.io/hostname: n1}
status:
  allocatable: {cpu: '8', memory: 32Gi, pods: '110'}
  capacity: {cpu: '8', memory: 32Gi, pods: '110'}
---
apiVersion: v1
kind: Node
metadata:
  name: n2
  labels: {kubernetes.io/hostname: n2}
status:
  allocatable: {cpu: '16', memory: 32Gi, pods: '110'}
  capacity: {cpu: '16', memory: 32Gi, pods: '110'}
---
apiVersion: v1
kind: Node
metadata:
  name: n3
  labels: {kubernetes.io/hostname: n3}
status:
  allocatable: {cpu: '4', memory: 32Gi, pods: '110'}
  capacity: {cpu: '4', memory: 32Gi, pods: '110'}
---
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata: {name: gpu.example.com}
spec:
  selectors:
  - cel: {expression: device.driver == "gpu.example.com"}
---
apiVersion: resource.k8s.io/v1
kind: ResourceSlice
metadata: {name: n1-gpu.example.com}
spec:
  driver: gpu.example.com
  nodeName: n1
  pool: {name: n1, generation: 1, resourceSliceCount: 1}
  devices:
  - name: whole
    attributes:
      model: {string: a100}
      driverVersion: {version: 1.2.0}
    capacity:
      memory: {value: 40Gi}
    consumesCounters:
    - counterSet: gpu-0
      counters:
        memory: {value: 40Gi}
  - name: half-0
    attributes:
      model: {string: a100}
      driverVersion: {version: 1.2.0}
    capacity:
      memory: {value: 20Gi}
    consumesCounters:
    - counterSet: gpu-0
      counters:
        memory: {value: 20Gi}
  - name: half-1
    attributes:
      model: {string: a100}
      driverVersion: {version: 1.2.0}
    capacity:
      memory: {value: 20Gi}
    consumesCounters:
    - counterSet: gpu-0
      counters:
        memory: {value: 20Gi}
  sharedCounters:
  - name: gpu-0
    counters:
      memory: {value: 40Gi}
---
apiVersion: resource.k8s.io/v1
kind: ResourceSlice
metadata: {name: n2-gpu.example.com}
spec:
  driver: gpu.example.com
  nodeName: n2
  pool: {name: n2, generation: 1, resourceSliceCount: 1}
  devices:
  - name: whole
    attributes:
      model: {string: a100}
      driverVersion: {version: 1.2.0}
    capacity:
      memory: {value: 40Gi}
    consumesCounters:
    - counterSet: gpu-0
      counters:
        memory: {value: 40Gi}
  - name: half-0
    attributes:
      model: {string: a100}
      driverVersion: {version: 1.2.0}
    capacity:
      memory: {value: 20Gi}
    consumesCounters:
    - counterSet: gpu-0
      counters:
        memory: {value: 20Gi}
  - name: half-1
    attributes:
      model: {string: a100}
      driverVersion: {version: 1.2.0}
    capacity:
      memory: {value: 20Gi}
    consumesCounters:
    - counterSet: gpu-0
      counters:
        memory: {value: 20Gi}
  sharedCounters:
  - name: gpu-0
    counters:
      memory: {value: 40Gi}
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaim
metadata: {name: other}
spec:
  devices:
    requests:
    - name: gpu
      exactly: {deviceClassName: gpu.example.com}
status:
  allocation:
    devices:
      results:
      - {request: gpu, driver: gpu.example.com, pool: n2, device: half-0}
    nodeSelector:
      nodeSelectorTerms:
      - matchFields:
        - key: metadata.name
          operator: In
          values: [n2]
  reservedFor:
  - {resource: pods, name: user, uid: 00000000-0000-0000-0000-000000000001}
---
apiVersion: v1
kind: Pod
metadata: {name: user}
spec:
  containers:
  - name: main
    image: app:1
    resources:
      requests: {cpu: '1', memory: 1Gi}
      claims:
      - {name: other}
  resourceClaims:
  - {name: other, resourceClaimName: other}
  nodeName: n2
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaim
metadata: {name: c}
spec:
  devices:
    requests:
    - name: gpu
      exactly:
        deviceClassName: gpu.example.com
        selectors:
        - cel: {expression: 'device.capacity["gpu.example.com"].memory.compareTo(quantity("40Gi")) >= 0'}
---
apiVersion: v1
kind: Pod
metadata: {name: p}
spec:
  containers:
  - name: main
    image: app:1
    resources:
      requests: {cpu: '1', memory: 1Gi}
      claims:
      - {name: c}
  resourceClaims:
  - {name: c, resourceClaimName: c}
