apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: edge, namespace: infra}
spec:
  gatewayClassName: lodesman
  listeners:
  - name: web
    protocol: HTTP
    port: 8080
    hostname: "*.example.com"
    allowedRoutes: &open
      namespaces: {from: Selector, selector: {matchLabels: {open: "yes"}}}
  - {name: vault, protocol: TLS, port: 8443, tls: {mode: Passthrough}, allowedRoutes: *open}
---
apiVersion: v1
kind: Namespace
metadata: {name: default, labels: {open: "yes"}}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: app}
spec:
  parentRefs: [{name: edge, namespace: infra}]
  hostnames: [app.example.com]
  rules:
  - name: staff
    matches: [{path: {value: /cart}, headers: [{name: x-ring, value: staff}]}]
    backendRefs: [{name: new, port: 80}]
  - matches: [{path: {value: /cart}}]
    filters:
    - type: URLRewrite
      urlRewrite:
        hostname: cart.internal
        path: {type: ReplacePrefixMatch, replacePrefixMatch: /v2}
    backendRefs:
    - {name: old, port: 80, weight: 4}
    - name: new
      port: 80
      filters: [{type: RequestHeaderModifier, requestHeaderModifier: {remove: [cookie]}}]
  - matches: [{path: {type: Exact, value: /}}]
    filters: [{type: RequestRedirect, requestRedirect: {scheme: https, statusCode: 301}}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: TLSRoute
metadata: {name: vault}
spec:
  parentRefs: [{name: edge, namespace: infra}]
  hostnames: [vault.example.com]
  rules: [{backendRefs: [{name: old, port: 80}]}]
---
apiVersion: v1
kind: List
items:
- {apiVersion: v1, kind: Service, metadata: {name: old}, spec: {ports: [{port: 80}]}}
- {apiVersion: v1, kind: Service, metadata: {name: new}, spec: {ports: [{port: 80}]}}
- apiVersion: v1
  kind: Endpoints
  metadata: {name: old}
  subsets: [{addresses: [{ip: 127.0.0.1}], ports: [{port: 9001}]}]
- apiVersion: v1
  kind: Endpoints
  metadata: {name: new}
  subsets: [{addresses: [{ip: 127.0.0.1}], ports: [{port: 9002}]}]
