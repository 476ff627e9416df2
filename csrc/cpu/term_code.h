// What the engine, compiled once, calls in a program, compiled for each family.
#pragma once
#include "cpu/simd.h"

// A tile's points. In each of these, rows take the place of neurons and a panel is a group.
struct TilePoints {
  int groups, width;
  bool keeps;  // whether a backward pass follows
  Panels values, mixes;
  Panels leaf_weights;  // the cotangent of each field's leaves
};

// A leaf is a channel that no other one depends on. At every layer, its cotangent is a sum over the
// fields of its cotangent at that output times the field's plain slope. So where the leaves
// outnumber the fields, the backward pass carries those slopes in their place.
struct TermCode {
  int channels, backward_channels, mixes, residuals, columns, constants;
  // Fills the input features' channels and the mixes.
  void (*prepare)(const TilePoints&, Panels features);
  // In place, where channel 0 has been through the activation. For a sine, that of `slopes` holds
  // the cosines, and the rest are filled if they are kept; tanh's follow from its outputs.
  void (*activate)(const TilePoints&, Panels values, Panels slopes);
  // out = the cotangent of the pre-activations, where factor * `cotangent` is the activations'.
  // `kept` is a sine's slopes, or tanh's outputs.
  void (*activate_adjoint)(const TilePoints&, Panels kept, real factor, Panels cotangent,
                           Panels out);
  // Turns `rows` neurons' channels, in place, into those that pair with the backward channels.
  void (*contract)(const TilePoints&, Panels values, int rows);
  void (*residual)(const TilePoints&, Panels outputs, Panels residuals);
  void (*residual_adjoint)(const TilePoints&, Panels outputs, Panels seeds, Panels out);
};
