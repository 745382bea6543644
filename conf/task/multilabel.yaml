name: multilabel
