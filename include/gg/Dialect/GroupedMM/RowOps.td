//===- RowOps.td - Ops on rows, around the products --------*- tablegen -*-===//
