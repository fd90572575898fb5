# The first version of the shop in docs/first-canary.md. It answers every request with "v1".
apiVersion: apps/v1
kind: Deployment
metadata:
  name: shop-v1
spec:
  replicas: 2
  selector:
    matchLabels: {app: shop, version: v1}
  template:
    metadata:
      labels: {app: shop, version: v1}
    spec:
      containers:
        - name: shop
          image: hashicorp/http-echo:1.0
          args: ["-listen=:5678", "-text=v1"]
          readinessProbe:
            tcpSocket: {port: 5678}
---
apiVersion: v1
kind: Service
metadata:
  name: shop-v1
spec:
  selector: {app: shop, version: v1}
  ports:
    - name: http
      port: 80
      targetPort: 5678
