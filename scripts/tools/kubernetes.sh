wanted_by servers || return 0
conda_forge kubernetes "kubernetes-server=1.34.3 kubernetes-client=1.34.3 etcd=3.4.16 kubernetes-helm=4.2.0 kustomize=5.8.1" \
  kube-apiserver kubectl etcd helm kustomize
