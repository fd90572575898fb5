# The blog in docs/first-canary.md. It answers every request with "v1".
apiVersion: apps/v1
kind: Deployment
metadata:
  name: blog
  annotations:
    # New pods get a fifth of the requests, then half, and roll out only if they do well.
    lodesman/canary: "20,50"
    # Short steps suit a tutorial. The default is a minute.
    lodesman/canary-interval: 5s
spec:
  replicas: 2
  strategy:
    # Every old pod stays while the new ones are judged.
    rollingUpdate: {maxUnavailable: 0}
  selector:
    matchLabels: {app: blog}
  template:
    metadata:
      labels: {app: blog}
    spec:
      containers:
        - name: blog
          image: hashicorp/http-echo:1.0
          args: ["-listen=:5678", "-text=v1"]
          readinessProbe:
            tcpSocket: {port: 5678}
---
apiVersion: v1
kind: Service
metadata:
  name: blog
spec:
  selector: {app: blog}
  ports:
    - name: http
      port: 80
      targetPort: 5678
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: blog
spec:
  ingressClassName: nginx
  rules:
    - host: blog.example.com
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service: {name: blog, port: {number: 80}}
