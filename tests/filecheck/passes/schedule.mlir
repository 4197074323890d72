// RUN: castwise-opt %s -p 'promote-types,fuse,schedule{target=amd}' | filecheck %s --check-prefix GPU
// RUN: castwise-opt %s -p 'promote-types,fuse,schedule{target=cpu}' | filecheck %s --check-prefix CPU

func.func @axes_merge(%x: !array.nd<f32[n, m]>) -> !array.nd<f32[n, m]> {
  %y = array.negative %x : f32[n, m]
  func.return %y : !array.nd<f32[n, m]>
}
// GPU-LABEL: @axes_merge
// GPU: kernel.launch [i0 < m * n - 3 * ((m * n) floordiv 4)] group 256 strategy map
// GPU-NEXT: kernel.if [i0 < ((m * n) floordiv 4)]
// GPU-NEXT: kernel.loop [{{.*}} < 4] lanes
// CPU-LABEL: @axes_merge
// CPU: group 1 strategy map
// CPU-NEXT: kernel.for
// CPU-NEXT: kernel.loop [{{.*}} < 16] lanes
// CPU: kernel.for

func.func @rows(%x: !array.nd<f32[1000, 256]>) -> !array.nd<f32[1000]> {
  %s = array.reduce add %x axes [1] : f32[1000]
  func.return %s : !array.nd<f32[1000]>
}
// GPU-LABEL: @rows
// GPU: strategy rows schedule rows({{.*}}team = [[TEAM:[0-9]+]]
// GPU: [[TOTAL:%.*]] = kernel.combine {{%.*}} across [[TEAM]]
// GPU: kernel.store [[TOTAL]], {{.*}} when [{{.*}}i{{[0-9]}} < 1]
// CPU-LABEL: @rows
// CPU: group 1 strategy rows
// CPU-NOT: kernel.combine

func.func @columns(%x: !array.nd<f32[65536, 512]>) -> !array.nd<f32[512]> {
  %s = array.reduce add %x axes [0] : f32[512]
  func.return %s : !array.nd<f32[512]>
}
// GPU-LABEL: @columns
// GPU: kernel.alloc : f32[{{[0-9]+}}, 512]
// GPU: strategy "columns parts"
// GPU: strategy "{{rows|columns}} join"
// CPU-LABEL: @columns
// CPU: strategy "columns parts"

func.func @transposed(%x: !array.nd<f32[n, m]>) -> !array.nd<f32[m, n]> {
  %t = array.view %x at [d1, d0] : f32[m, n]
  func.return %t : !array.nd<f32[m, n]>
}
// GPU-LABEL: @transposed
// GPU: strategy staged
// GPU: kernel.local
// GPU: kernel.barrier local
// CPU-LABEL: @transposed
// CPU: strategy transpose

func.func @huge(%x: !array.nd<u8[n]>) -> !array.nd<u8[n]> attributes {array.sizes = #array.bindings<[n = 5000000000]>} {
  %y = array.invert %x : u8[n]
  func.return %y : !array.nd<u8[n]>
}
// GPU-LABEL: @huge
// GPU: strategy map wide
// CPU-LABEL: @huge
// CPU: strategy map wide
