# Alert rules for Prometheus. The first needs kube-state-metrics. The others need agent.metrics-listen or
# proxy.metrics-listen, and a scrape of that address.
groups:
  - name: nodestrap
    rules:
      - alert: NodestrapProblem
        expr: kube_node_status_condition{condition="NodestrapProblem",status="true"} == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.node }} has a problem; `nodestrap nodes` gives its cause and remedy."

      # A node that cannot reach the API server cannot set its condition.
      - alert: NodestrapAgentFindsProblem
        expr: nodestrap_agent_problem == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has a problem; run `nodestrap explain {{ $labels.code }}`."

      - alert: NodestrapDrift
        expr: nodestrap_agent_drifted_files > 0
        for: 1h
        labels: {severity: info}
        annotations:
          summary: "Files of nodestrap's were edited on {{ $labels.instance }}; `nodestrap plan` shows how."

      - alert: NodestrapAgentBlind
        expr: nodestrap_agent_blind == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot read {{ $labels.source }} notices, so it would go without a drain."

      - alert: NodestrapDrainStuck
        expr: nodestrap_agent_pods_remaining > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Pods do not leave {{ $labels.instance }}; look for a PodDisruptionBudget that allows no eviction."

      - alert: NodestrapProxyUpstreamUnwell
        expr: nodestrap_proxy_upstream_healthy == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The API server behind {{ $labels.instance }} fails {{ $labels.path }}."

      - alert: NodestrapProxyCertificateExpiring
        expr: nodestrap_proxy_certificate_expiry_seconds - time() < 14 * 86400
        labels: {severity: warning}
        annotations:
          summary: "The proxy's {{ $labels.role }} certificate on {{ $labels.instance }} ends within 14 days."
