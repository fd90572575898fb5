apiVersion: apps/v1
kind: Deployment
metadata: {name: old}
spec:
  replicas: 3
  selector: {matchLabels: {app: old}}
  template:
    metadata: {labels: {app: old}}
    spec:
      # A replaced pod serves until the test stops it.
      terminationGracePeriodSeconds: 600
      containers:
        - name: web
          image: web:1
          ports: [{name: http, containerPort: 8080}]
          lifecycle: {preStop: {sleep: {seconds: 600}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: new}
spec:
  replicas: 2
  selector: {matchLabels: {app: new}}
  template:
    metadata: {labels: {app: new}}
    spec:
      containers: [{name: web, image: "web:2", ports: [{name: http, containerPort: 9090}]}]
---
apiVersion: v1
kind: Service
metadata: {name: old}
spec:
  selector: {app: old}
  ports: [{port: 80, targetPort: http}]
---
apiVersion: v1
kind: Service
metadata: {name: new}
spec:
  selector: {app: new}
  ports: [{port: 80, targetPort: 9090}]
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: app
  annotations:
    nginx.ingress.kubernetes.io/service-weight: "old: 100, new: 0"
spec:
  ingressClassName: nginx
  rules:
    - host: app.example.com
      http:
        paths:
          - {path: /, pathType: Prefix, backend: {service: {name: old, port: {number: 80}}}}
          - {path: /, pathType: Prefix, backend: {service: {name: new, port: {number: 80}}}}
