# trimtab with a few controllers, beside kubeadm's kube-controller-manager: see docs/migration.md.
# It is a static pod, so that it needs none of the controllers that it takes over in order to start.
apiVersion: v1
kind: Pod
metadata:
  name: trimtab
  namespace: kube-system
  labels: {component: trimtab, tier: control-plane}
spec:
  hostNetwork: true
  priorityClassName: system-node-critical
  priority: 2000001000
  securityContext:
    seccompProfile: {type: RuntimeDefault}
  containers:
    - name: trimtab
      image: localhost/trimtab:0.1.0
      command:
        - trimtab
        # With a further controller, add the flags that upstream's manifest has for it.
        - --controllers=deployment,replicaset
        - --leader-elect-resource-name=trimtab
        - --kubeconfig=/etc/kubernetes/controller-manager.conf
        - --authentication-kubeconfig=/etc/kubernetes/controller-manager.conf
        - --authorization-kubeconfig=/etc/kubernetes/controller-manager.conf
        - --use-service-account-credentials=true
        - --bind-address=127.0.0.1
        - --secure-port=10357
      resources:
        requests: {cpu: 100m}
      livenessProbe:
        httpGet: {scheme: HTTPS, host: 127.0.0.1, port: 10357, path: /healthz}
        initialDelaySeconds: 10
        timeoutSeconds: 15
        failureThreshold: 8
      securityContext:
        # kubeadm's keys and kubeconfig are readable by root alone.
        runAsUser: 0
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities:
          drop: [ALL]
      volumeMounts:
        - {name: kubeconfig, mountPath: /etc/kubernetes/controller-manager.conf, readOnly: true}
        # For the controllers that sign certificates and tokens, or publish the CA.
        - {name: pki, mountPath: /etc/kubernetes/pki, readOnly: true}
  volumes:
    - name: kubeconfig
      hostPath: {path: /etc/kubernetes/controller-manager.conf, type: File}
    - name: pki
      hostPath: {path: /etc/kubernetes/pki, type: Directory}
