// A 3x3 convolution and a ReLU, as in the middle of a small image model.
func.func @convolution(%image: tensor<1x30x30x32xf32>, %filter: tensor<3x3x32x64xf32>) -> tensor<1x28x28x64xf32> {
  %zero = arith.constant dense<0.0> : tensor<1x28x28x64xf32>
  %sums = linalg.conv_2d_nhwc_hwcf {dilations = dense<1> : tensor<2xi64>, strides = dense<1> : tensor<2xi64>}
      ins(%image, %filter : tensor<1x30x30x32xf32>, tensor<3x3x32x64xf32>)
      outs(%zero : tensor<1x28x28x64xf32>) -> tensor<1x28x28x64xf32>
  %relu = arith.maximumf %sums, %zero : tensor<1x28x28x64xf32>
  return %relu : tensor<1x28x28x64xf32>
}
