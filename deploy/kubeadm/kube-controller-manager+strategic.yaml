# Turns kubeadm's static pod into trimtab's: see docs/migration.md. The image is the one that
# tools/dist.sh makes. Change its name if you serve it from a registry.
spec:
  containers:
    - name: kube-controller-manager
      image: localhost/trimtab:0.1.0
      securityContext:
        # The image runs without root, but kubeadm's keys and kubeconfig are readable by root alone.
        runAsUser: 0
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities:
          drop: [ALL]
      volumeMounts:
        # Where --enable-hostpath-provisioner makes its folders.
        - {name: tmp, mountPath: /tmp}
  volumes:
    - {name: tmp, emptyDir: {}}
