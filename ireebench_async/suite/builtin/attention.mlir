// softmax(Q K / 8) V for four heads of 128 tokens. K arrives transposed.
func.func @attention(%q: tensor<4x128x64xf32>, %k: tensor<4x64x128xf32>, %v: tensor<4x128x64xf32>) -> tensor<4x128x64xf32> {
  %no_scores = arith.constant dense<0.0> : tensor<4x128x128xf32>
  %scores = linalg.batch_matmul ins(%q, %k : tensor<4x128x64xf32>, tensor<4x64x128xf32>)
                                outs(%no_scores : tensor<4x128x128xf32>) -> tensor<4x128x128xf32>
  %scale = arith.constant dense<0.125> : tensor<4x128x128xf32>
  %scaled = arith.mulf %scores, %scale : tensor<4x128x128xf32>
  %empty = tensor.empty() : tensor<4x128x128xf32>
  %weights = linalg.softmax dimension(2) ins(%scaled : tensor<4x128x128xf32>)
                            outs(%empty : tensor<4x128x128xf32>) -> tensor<4x128x128xf32>
  %zero = arith.constant dense<0.0> : tensor<4x128x64xf32>
  %mixed = linalg.batch_matmul ins(%weights, %v : tensor<4x128x128xf32>, tensor<4x128x64xf32>)
                               outs(%zero : tensor<4x128x64xf32>) -> tensor<4x128x64xf32>
  return %mixed : tensor<4x128x64xf32>
}
