"""What a pretrained encoder is: its specification, its tokenizer, its pooling, or its table."""
