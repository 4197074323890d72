// RUN: castwise-opt %s -p promote-types,fuse | filecheck %s --check-prefix=FUSED
// RUN: castwise-opt %s -p 'promote-types,fuse{target=nvidia},schedule' | filecheck %s --check-prefix=GPU
// RUN: castwise-opt %s -p 'promote-types,fuse{target=cpu},schedule' | filecheck %s --check-prefix=CPU

func.func @backwards(%x: !array.nd<f32[8192, 512]>) -> !array.nd<f32[8192, 512]> {
  %turned = array.view %x at [d0, 511 - d1] : f32[8192, 512]
  %sums = array.scan add %turned axis 1 : f32[8192, 512]
  %back = array.view %sums at [d0, 511 - d1] : f32[8192, 512]
  %y = array.subtract %back, %x : f32[8192, 512]
  func.return %y : !array.nd<f32[8192, 512]>
}
// FUSED-LABEL: @backwards
// FUSED: kernel.launch [i0 < 8192]
// FUSED: kernel.for [i1 < 512] {{.*}} ([[BEFORE:%.*]]: f32)
// FUSED-NEXT: [[X:%.*]] = kernel.load %x at 512 * i0 + 511 - i1
// FUSED-NEXT: [[SUM:%.*]] = kernel.scan [[BEFORE]], [[X]]
// FUSED: array.subtract [[SUM]], [[X]]
// FUSED-NOT: kernel.launch
// GPU-LABEL: @backwards
// GPU: strategy scan
// GPU: kernel.lanes [{{.*}} < 4]
// GPU: kernel.exchange {{.*}} mask 16
// GPU-NOT: kernel.launch
// CPU-LABEL: @backwards
// CPU: kernel.lanes [{{.*}} < 16]
// CPU: kernel.shuffle
// CPU-NOT: kernel.launch

func.func @flat(%x: !array.nd<i32[16777216]>) -> !array.nd<i32[16777216]> {
  %y = array.scan add %x axis 0 : i32[16777216]
  func.return %y : !array.nd<i32[16777216]>
}
// FUSED-LABEL: @flat
// GPU-LABEL: @flat
// GPU: strategy "scan parts"
// GPU: kernel.launch {{.*}} strategy scan
// GPU-NOT: kernel.launch
// CPU-LABEL: @flat

func.func @short(%x: !array.nd<f32[1000000, 3]>) -> !array.nd<f32[1000000, 3]> {
  %y = array.scan add %x axis 1 : f32[1000000, 3]
  func.return %y : !array.nd<f32[1000000, 3]>
}
// GPU-LABEL: @short
// GPU: strategy scan_staged
// GPU: kernel.local

func.func @columns(%x: !array.nd<f32[500, 8192]>) -> !array.nd<f32[500, 8192]> {
  %y = array.scan add %x axis 0 : f32[500, 8192]
  func.return %y : !array.nd<f32[500, 8192]>
}
// GPU-LABEL: @columns
// CPU-LABEL: @columns
// CPU: strategy scan_sheets
// CPU: kernel.private

// A running fold that is not `unordered` may have any join, and so keeps its order.
func.func @ordered(%x: !array.nd<f32[1000]>) -> !array.nd<f32[1000]> {
  %zero = array.constant 0.0 : f32
  %y = array.fold %x, %zero axes [0] running : f32[1000] (%a: f32, %b: f32) {
    %c = array.subtract %b, %a : f32
    array.yield %c
  }
  func.return %y : !array.nd<f32[1000]>
}
// FUSED-LABEL: @ordered
// FUSED: kernel.for [i0 < 1000]
// FUSED-NOT: kernel.scan
