# For a Prometheus on a control plane node, in a pod with hostNetwork and the account of scrape-rbac.yaml.
global:
  scrape_interval: 30s
rule_files: [alerts.yaml]
scrape_configs:
  - job_name: kube-controller-manager
    scheme: https
    authorization:
      credentials_file: /var/run/secrets/kubernetes.io/serviceaccount/token
    tls_config:
      # The certificate is self-signed. Beyond loopback, give the manager --tls-cert-file, and use ca_file here.
      insecure_skip_verify: true
    static_configs:
      - targets: ["127.0.0.1:10257"]
