apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration

address: "@ADDRESS@"
tlsCertFile: "@KEYS@/@NODE@.crt"
tlsPrivateKeyFile: "@KEYS@/@NODE@.key"
authentication:
  x509:
    clientCAFile: "@KEYS@/ca.crt"

clusterDNS: ["@DNS@"]
clusterDomain: cluster.local
resolvConf: ""

containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
cgroupDriver: cgroupfs
failCgroupV1: false
failSwapOn: false
makeIPTablesUtilChains: false
# The default is in the machine's /usr.
volumePluginDir: /var/lib/volume-plugins

# Root may lack CAP_SYS_RESOURCE, which the defaults need.
oomScoreAdj: 0
maxOpenFiles: @OPEN_FILES@

# An image that was collected could not be pulled again, and a full disk is no reason to evict a test's pod.
imageGCHighThresholdPercent: 100
evictionHard:
  memory.available: 100Mi

maxPods: 250
podPidsLimit: 4096
kubeAPIQPS: @API_RATE@
kubeAPIBurst: @API_RATE@
