# For `kubeadm init|join|upgrade --patches deploy/kubeadm`. Set the image to the one that you built.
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
