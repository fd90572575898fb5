# A faulty new version. Its pods turn ready, but it answers every request with status 500.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: shop-v3
spec:
  replicas: 2
  selector:
    matchLabels: {app: shop, version: v3}
  template:
    metadata:
      labels: {app: shop, version: v3}
    spec:
      containers:
        - name: shop
          image: hashicorp/http-echo:1.0
          args: ["-listen=:5678", "-text=v3", "-status-code=500"]
          readinessProbe:
            tcpSocket: {port: 5678}
---
apiVersion: v1
kind: Service
metadata:
  name: shop-v3
spec:
  selector: {app: shop, version: v3}
  ports:
    - name: http
      port: 80
      targetPort: 5678
