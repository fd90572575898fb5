apiVersion: gateway.networking.k8s.io/v1
kind: GatewayClass
metadata: {name: lodesman}
spec: {controllerName: lodesman/gateway}
---
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: edge}
spec:
  gatewayClassName: lodesman
  addresses: [{value: 192.0.2.1}, {type: lodesman/ingress}]
  infrastructure: {labels: {team: web}}
  tls:
    frontend:
      default: {validation: {caCertificateRefs: [{group: "", kind: ConfigMap, name: clients}]}}
      perPort: [{port: 8443, tls: {}}]
  listeners:
  - {name: plain, protocol: HTTP, port: 80}
  - name: secure
    protocol: HTTPS
    port: 443
    hostname: "*.example.com"
    tls: {certificateRefs: [{name: wildcard}]}
    allowedRoutes:
      kinds: [{kind: HTTPRoute}]
      namespaces: {from: Selector, selector: {matchLabels: {open: "yes"}}}
---
apiVersion: gateway.networking.k8s.io/v1
kind: ListenerSet
metadata: {name: more}
spec:
  parentRef: {name: edge}
  listeners: [{name: database, protocol: TCP, port: 5432}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: app}
spec:
  parentRefs: [{name: edge, sectionName: secure}]
  hostnames: [app.example.com]
  rules:
  - name: cart
    matches:
    - path: {value: /cart}
      method: GET
      headers: [{name: X-Ring, value: staff}]
      queryParams: [{name: v, type: RegularExpression, value: "[12]"}]
    filters:
    - type: URLRewrite
      urlRewrite: {path: {type: ReplacePrefixMatch, replacePrefixMatch: /v2}}
    - type: RequestMirror
      requestMirror: {backendRef: {name: copy, port: 81}, fraction: {numerator: 3}}
    - type: CORS
      cors: {allowOrigins: ["https://*.example.com:8443"], allowMethods: [PUT]}
    timeouts: {request: 1m30s, backendRequest: 500ms}
    retry: {codes: [503], attempts: 2}
    backendRefs:
    - name: web
      port: 8080
      filters: [{type: RequestHeaderModifier, requestHeaderModifier: {set: [{name: X-A, value: b}]}}]
    - {name: next, namespace: other, port: 8081, weight: 0}
  - filters: [{type: RequestRedirect, requestRedirect: {scheme: https}}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: GRPCRoute
metadata: {name: calls}
spec:
  rules:
  - matches: [{method: {service: shop.v1.Cart}}, {}]
    backendRefs: [{name: cart, port: 9000}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: TLSRoute
metadata: {name: vault}
spec:
  hostnames: [vault.example.com]
  rules: [{backendRefs: [{name: vault, port: 8200}]}]
---
apiVersion: gateway.networking.k8s.io/v1alpha2
kind: TCPRoute
metadata: {name: database}
spec: {rules: [{backendRefs: [{name: database, port: 5433}]}]}
---
apiVersion: gateway.networking.k8s.io/v1
kind: UDPRoute
metadata: {name: dns}
spec: {rules: [{backendRefs: [{name: dns, port: 53}]}]}
---
apiVersion: gateway.networking.k8s.io/v1beta1
kind: ReferenceGrant
metadata: {name: shop, namespace: other}
spec:
  from: [{group: gateway.networking.k8s.io, kind: HTTPRoute, namespace: shop}]
  to: [{group: "", kind: Service}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: BackendTLSPolicy
metadata: {name: web}
spec:
  targetRefs: [{group: "", kind: Service, name: web}]
  validation:
    wellKnownCACertificates: System
    hostname: web.internal
    subjectAltNames: [{type: URI, uri: "spiffe://cluster.local/web"}]
